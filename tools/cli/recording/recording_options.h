/* recording_options.h: the options that shape a recording, which `run` and `attach` share. */
#ifndef HEAPWIRE_TOOLS_CLI_RECORDING_RECORDING_OPTIONS_H
#define HEAPWIRE_TOOLS_CLI_RECORDING_RECORDING_OPTIONS_H

#include "proto/wire/wire.h"
#include "tools/cli/invocation/invocation.h"
#include "tools/launcher/identity/hooks.h"
#include "tools/launcher/identity/identity.h"
#include "tools/launcher/identity/pools.h"
#include "tools/launcher/identity/settings.h"

struct recording_options {
    char *name, *sample, *keep;
    struct option_number kinds;
    struct word_list labels, hooks, scan_pools, symbol_dirs;
    bool no_free_stacks, no_snapshot;
};

/* Rows for a table of options. A command words the row for --capture itself. */
/* clang-format off */
#define RECORDING_HOOK_ROW(list)                                                                                       \
    {"hook", OPTION_LIST, &(list), "SPEC",                                                                             \
     .help = "Record a function as the allocator custom:ID, as in 7:alloc:PoolAlloc:2 or 7:free:PoolFree:2"}

#define RECORDING_SCAN_POOL_ROW(list)                                                                                  \
    {"scan-pool", OPTION_LIST, &(list), "A", .suggestions = "custom",                                                  \
     .help = "Also look for leaks in this custom allocator, given as custom:ID, as custom or by its name"}

#define RECORDING_NO_SNAPSHOT_ROW(flag)                                                                                \
    {"no-snapshot", OPTION_FLAG, &(flag), .help = "Take no snapshot as the title exits"}

#define RECORDING_SAMPLE_ROW(text)                                                                                     \
    {"sample", OPTION_TEXT, &(text), "SIZE", .suggestions = "512KiB",                                                  \
     .help = "Record the heap only once in SIZE bytes on average. Its figures are then estimates"}

#define RECORDING_KEEP_ROW(text)                                                                                       \
    {"keep", OPTION_TEXT, &(text), "TIME|SIZE", .help = "Keep the detail of only the newest part, such as 10m or 2GiB"}

#define RECORDING_OPTION_ROWS(given)                                                                                   \
    {"name", OPTION_TEXT, &(given).name, "N", .help = "The session's name (default: the program's)"},                  \
    {"label", OPTION_LIST, &(given).labels, "KEY=VALUE", .help = "Label the session, to find it as label:KEY=VALUE"},  \
    RECORDING_HOOK_ROW((given).hooks),                                                                                 \
    RECORDING_SCAN_POOL_ROW((given).scan_pools),                                                                       \
    RECORDING_NO_SNAPSHOT_ROW((given).no_snapshot),                                                                    \
    RECORDING_SAMPLE_ROW((given).sample),                                                                              \
    RECORDING_KEEP_ROW((given).keep),                                                                                  \
    {"symbols", OPTION_LIST, &(given).symbol_dirs, "DIR", .help = "Also look here for binaries and debug files"},      \
    {"no-free-stacks", OPTION_FLAG, &(given).no_free_stacks,                                                           \
     .help = "Record frees without their stacks, which is faster"}
/* clang-format on */

/* Starts zeroed. `launch` points into the rest. */
struct recording_settings {
    struct launch_settings launch;
    struct identity_labels labels;
    struct hook_list hooks;
    struct scan_pools scan_pools;
    char run_id[WIRE_TOKEN_BYTES];
};

/* Checks the options, and the variables that stand in for them. It leaves the collector, its token and the text of the
 * run id to the caller. */
int recording_options_read(struct invocation *call, const struct recording_options *given,
                           struct recording_settings *out);

int recording_options_check_symbols(struct invocation *call, const struct word_list *dirs);

/* Adds the values of --scan-pool. The other two are as for scan_pools_finish(). */
int recording_options_read_pools(struct invocation *call, const struct word_list *given, const char *variable,
                                 const char *capture, struct scan_pools *out);

#endif
