#include "agent/send/choice.h"

#include <string.h>

#include "agent/send/link.h"
#include "proto/wire/naming.h"

struct choice choice;

static void choose_text(char *out, size_t capacity, ProtobufCBinaryData given, const char *otherwise)
{
    if (!given.len) given = link_text(otherwise);
    size_t length = given.len < capacity ? given.len : capacity - 1;
    memcpy(out, given.data, length);
    out[length] = '\0';
}

void choice_make(const struct settings *settings, const Heapwire__StartCapture *start)
{
    choose_text(choice.name, sizeof choice.name, start->name, settings->name);
    choose_text(choice.hooks, sizeof choice.hooks, start->hooks, settings->hooks);
    choose_text(choice.scan_pools, sizeof choice.scan_pools, start->scan_pools, settings->scan_pools);
    choose_text(choice.keep, sizeof choice.keep, start->keep, settings->keep);
    choice.sample_bytes = start->sample_bytes ? start->sample_bytes : settings->sample_bytes;
    choice.are_hooks_commanded = start->hooks.len != 0;
    choice.takes_exit_snapshot = settings->exit_snapshot && !start->no_snapshot;
}

Heapwire__CaptureBegin *choice_describe(const struct settings *settings)
{
    static ProtobufCBinaryData labels[NAMING_MAX_LABELS];
    static Heapwire__CaptureBegin begin;
    heapwire__capture_begin__init(&begin);
    begin.name = link_text(choice.name);
    begin.no_free_stacks = !settings->free_stacks;
    begin.reports_hooks = choice.are_hooks_commanded;
    begin.takes_snapshots = true;
    begin.scan_pools = link_text(choice.scan_pools);
    begin.keep = link_text(choice.keep);
    begin.sample_bytes = choice.sample_bytes;
    begin.labels = labels;
    struct naming_labels given = naming_labels_of(settings->labels);
    while (begin.n_labels < NAMING_MAX_LABELS && naming_labels_next(&given))
        labels[begin.n_labels++] = (ProtobufCBinaryData){given.length, (uint8_t *)given.label};
    return &begin;
}
