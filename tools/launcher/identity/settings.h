/* settings.h: what a launcher tells the agent of the program that it starts, or attaches to. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_IDENTITY_SETTINGS_H
#define HEAPWIRE_TOOLS_LAUNCHER_IDENTITY_SETTINGS_H

#include <stdbool.h>
#include <string.h>

struct launch_settings {
    const char *collector, *output; /* One is NULL. */
    const char *name, *run_id;
    const char *token, *only;       /* NULL for none. */
    const char *capture, *labels;   /* NULL to leave the variable as it is. Labels have a line each. */
    const char *hooks, *scan_pools; /* A line each, or NULL for none. */
    const char *sample, *keep;      /* As typed, or NULL to leave the variable as it is. */
    bool children, no_free_stacks, no_snapshot;
};

static inline bool launch_records_descendants(const struct launch_settings *settings)
{
    return settings->only || settings->children;
}

/* `capture` may be NULL. A title that waits is told what to record when its capture is started. */
static inline bool launch_leaves_out_custom(const char *capture)
{
    return capture && *capture && strcmp(capture, "none") != 0 && !strstr(capture, "custom") && !strstr(capture, "all");
}

#endif
