/* own_list.h: checks the list of live blocks that an agent has used for a snapshot in a recording.
 *
 * Its verdicts go by the places in that list. So they count only if it has the very blocks of the inventory, and if the
 * agent has left no memory out of the roots that the collector would have put in. Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_INGEST_SNAPSHOT_OWN_LIST_H
#define HEAPWIRE_SERVER_INGEST_SNAPSHOT_OWN_LIST_H

#include "server/ingest/snapshot/inventory.h"

/* A zeroed one awaits its first message. */
struct own_list {
    const char *failure; /* Why the verdicts do not count. */
    const char *doubt;   /* Why they may miss leaks. */
    bool is_whole;
    size_t matched_count;
    uint64_t last_address;
    ARRAY(struct heap_block) spare; /* The `site` of each is how many of the inventory's blocks come before it. */
    ARRAY(struct listed_mapping) mappings;
    struct bytes column;
};

/* Takes the next message. The inventory must have no spare memory, and gets the agent's with the last one. A list that
 * differs is no error here, and sets `failure`. */
int own_list_add(struct own_list *list, const Heapwire__SnapshotBlocks *message, struct inventory *v,
                 const struct recorder *r, bool lacks_blocks, struct heapwire_error *err);

/* Gives the snapshot's end the list's failure or doubt. */
void own_list_judge(const struct own_list *list, Heapwire__SnapshotEnd *end);

void own_list_free(struct own_list *list);

#endif
