/* options.h: heapwire-run's command line, on every system. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_OPTIONS_OPTIONS_H
#define HEAPWIRE_TOOLS_LAUNCHER_OPTIONS_OPTIONS_H

#include <stdint.h>

#include "tools/launcher/identity/hooks.h"
#include "tools/launcher/identity/identity.h"
#include "tools/launcher/identity/pools.h"
#include "tools/launcher/identity/settings.h"

/* As for the heapwire command. */
enum { EXIT_USAGE = 2, EXIT_FAILED = 3 };

struct launcher_options {
    struct launch_settings settings; /* Points into the arguments, and at what follows. */
    /* HEAPWIRE_NAME, HEAPWIRE_LABELS, HEAPWIRE_HOOKS and HEAPWIRE_SCAN_POOL, or NULL. */
    const char *name_variable, *labels_variable, *hooks_variable, *scan_pools_variable;
    const char *collector_variable, *output_variable; /* HEAPWIRE_COLLECTOR and HEAPWIRE_OUTPUT, or NULL. */
    struct identity_labels labels;
    struct hook_list hooks;
    struct scan_pools scan_pools;
    bool load_late;       /* Only on Windows. */
    int program_index;    /* Of the first word that is the program's. */
    uint64_t process_id;  /* Of --attach, which takes the place of a program. Otherwise 0. */
    uint64_t duration_ns; /* Of --for, or 0. */
};

/* Changes only what the arguments give, so fill *options from the environment first. Returns 1 if it printed the help
 * or the version, and that was all that was wanted. */
int launcher_options_parse(int argc, char *const *argv, struct launcher_options *options, struct heapwire_error *err);

#endif
