#include "tools/launcher/attach/variables.h"

#include <stdio.h>
#include <stdlib.h>

int attach_variables_write(const struct launch_settings *settings, struct attach_variables *out,
                           struct heapwire_error *err)
{
    const struct {
        const char *name, *value;
        bool inherits;
    } table[] = {
        {"HEAPWIRE_COLLECTOR", settings->collector, false},
        {"HEAPWIRE_OUTPUT", settings->output, false},
        {"HEAPWIRE_TOKEN", settings->token, false},
        {"HEAPWIRE_NAME", settings->name, false},
        {"HEAPWIRE_LABELS", settings->labels, false},
        {"HEAPWIRE_HOOKS", settings->hooks, false},
        {"HEAPWIRE_SCAN_POOL", settings->scan_pools, false},
        {"HEAPWIRE_RUN_ID", settings->run_id, false},
        {"HEAPWIRE_CAPTURE", settings->capture, true},
        {"HEAPWIRE_FREE_STACKS", settings->no_free_stacks ? "0" : NULL, true},
        {"HEAPWIRE_SAMPLE", settings->sample, true},
        {"HEAPWIRE_KEEP", settings->keep, true},
        {"HEAPWIRE_SNAPSHOT", settings->no_snapshot ? "0" : NULL, true},
        {"HEAPWIRE_BUFFER", NULL, true},
        {"HEAPWIRE_EXIT_WAIT", NULL, true},
        {"HEAPWIRE_ON_FULL", NULL, true},
        {"HEAPWIRE_STACK_DEPTH", NULL, true},
        {"HEAPWIRE_CLOCK", NULL, true},
    };
    size_t used = 0;
    for (size_t i = 0; i < sizeof table / sizeof *table; i++) {
        const char *value = !table[i].value && table[i].inherits ? getenv(table[i].name) : table[i].value;
        if (!value || !*value) continue;
        size_t room = sizeof out->bytes - 1 - used;
        size_t length = (size_t)snprintf(out->bytes + used, room, "%s=%s", table[i].name, value);
        if (length >= room) return error_set(err, HEAPWIRE_EINVALID, "%s is too long", table[i].name);
        used += length + 1;
    }
    out->bytes[used] = '\0';
    out->size_bytes = used + 1;
    return 0;
}
