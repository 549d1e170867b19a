/* live_mappings.h: the pages that the title has reserved or mapped, by the rules of docs/meanings.md.
 * Zero it, and set page_bytes. */
#ifndef HEAPWIRE_AGENT_FILE_LIVE_MAPPINGS_H
#define HEAPWIRE_AGENT_FILE_LIVE_MAPPINGS_H

#include "agent/file/event.h"
#include "agent/file/ranges.h"

struct live_mappings {
    uint64_t page_bytes;
    struct ranges ranges;
    struct ranges remaps; /* By thread: what its mremap has taken up. */
};

void live_mappings_apply(struct live_mappings *m, const struct sent_event *e); /* Takes any event. */
bool live_mappings_have(const struct live_mappings *m, const struct sent_event *e);

void live_mappings_list(const struct live_mappings *m, struct listed *out); /* Gives m->ranges.count, in order. */
void live_mappings_release(struct live_mappings *m);

#endif
