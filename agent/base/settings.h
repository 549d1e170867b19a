/* settings.h: reads the agent's HEAPWIRE_* settings. Uses no allocator. */
#ifndef HEAPWIRE_AGENT_BASE_SETTINGS_H
#define HEAPWIRE_AGENT_BASE_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/wire/hook_spec.h"
#include "proto/wire/recording.h"
#include "proto/wire/wire.h"

/* As CaptureKind in heapwire.proto. */
enum { KIND_HEAP = 1, KIND_VIRTUAL = 2, KIND_CUSTOM = 4, KIND_ALL = 7 };

struct settings {
    /* At most one of these two is not empty. With neither, the agent is to stay idle. */
    char output[RECORDING_PATH_BYTES]; /* The port makes it absolute, */
    uint64_t output_pid;               /* and says which process is to have that very name. */
    char collector[280];               /* HOST:PORT as given. */
    char host[280];
    uint16_t port;
    char token[WIRE_MAX_NAME_BYTES + 1];
    char name[WIRE_MAX_NAME_BYTES + 1];
    char labels[1 << 16]; /* KEY=VALUE lines. */
    char hooks[HOOK_SPEC_LIST_BYTES];
    char scan_pools[WIRE_MAX_NAME_BYTES + 1]; /* Allocators, a line each. */
    char run_id[256];
    char only[256];
    char keep[64];         /* The collector reads it. */
    uint64_t sample_bytes; /* 0 records all of the heap. */
    uint64_t sample_seed;  /* 0 if not given. */
    uint64_t root_pid;     /* 0 if not given. */
    uint64_t buffer_bytes;
    uint64_t exit_wait_ns;
    unsigned kinds; /* 0 waits for a start command. */
    unsigned stack_depth;
    bool kinds_given, drop_when_full, free_stacks, children, os_clock, exit_snapshot;
};

/* Both lists hold NAME=VALUE and end with NULL, and either may be NULL. A setting in `given` wins over one in
 * `environment`, and an empty value is as none. On a bad value, or an unknown name in `given`, warns and returns
 * false. */
bool settings_read(struct settings *out, const char *const *given, const char *const *environment);

static inline bool settings_have_target(const struct settings *s)
{
    return s->collector[0] || s->output[0];
}

bool settings_name_target(const char *const *list); /* Whether it has a collector or a file, even an empty one. */

/* The value of a name in such a list, or NULL. */
const char *settings_find(const char *const *list, const char *name);

#endif
