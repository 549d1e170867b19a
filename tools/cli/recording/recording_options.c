#include "tools/cli/recording/recording_options.h"

#include <stdlib.h>

#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/connection.h"
#include "tools/launcher/identity/extent.h"

int recording_options_read_pools(struct invocation *call, const struct word_list *given, const char *variable,
                                 const char *capture, struct scan_pools *out)
{
    for (size_t i = 0; i < given->count; i++) TRY(scan_pools_add(out, given->items[i], call->err));
    return scan_pools_finish(out, variable, capture, call->err);
}

int recording_options_check_symbols(struct invocation *call, const struct word_list *dirs)
{
    if (dirs->count && connection_remote_address(call))
        return error_set(call->err, HEAPWIRE_EINVALID,
                         "--symbols: the collector at %s finds the symbols, so give this to its 'heapwire serve'",
                         connection_remote_address(call));
    return option_check_directories("--symbols", dirs, call->err);
}

int recording_options_read(struct invocation *call, const struct recording_options *given,
                           struct recording_settings *out)
{
    struct launch_settings *launch = &out->launch;
    TRY(identity_choose_name(given->name, getenv("HEAPWIRE_NAME"), &launch->name, call->err));
    if (given->kinds.given) launch->capture = invocation_keep(call, memory_copy(format_kinds(given->kinds.value).text));

    for (size_t i = 0; i < given->labels.count; i++)
        TRY(identity_add_label(&out->labels, given->labels.items[i], call->err));
    TRY(identity_inherit_labels(&out->labels, getenv("HEAPWIRE_LABELS"), call->err));
    if (out->labels.count) launch->labels = out->labels.text;

    const char *capture = launch->capture ? launch->capture : getenv("HEAPWIRE_CAPTURE");
    for (size_t i = 0; i < given->hooks.count; i++) TRY(hook_list_add(&out->hooks, given->hooks.items[i], call->err));
    TRY(hook_list_finish(&out->hooks, getenv("HEAPWIRE_HOOKS"), capture, call->err));
    if (out->hooks.count) launch->hooks = out->hooks.text;

    TRY(recording_options_read_pools(call, &given->scan_pools, getenv("HEAPWIRE_SCAN_POOL"), capture,
                                     &out->scan_pools));
    if (*out->scan_pools.text) launch->scan_pools = out->scan_pools.text;

    launch->sample = given->sample;
    launch->keep = given->keep;
    TRY(extent_check(launch, call->err));

    launch->no_snapshot = given->no_snapshot;
    launch->no_free_stacks = given->no_free_stacks;
    launch->run_id = out->run_id;
    return recording_options_check_symbols(call, &given->symbol_dirs);
}
