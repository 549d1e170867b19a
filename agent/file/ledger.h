/* ledger.h: what is live in the title, worked out from the messages as they go into the file.
 *
 * A snapshot needs that list, which is otherwise the collector's to give. The import compares the two, so a mistake
 * here costs a snapshot and gives no wrong verdict. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_FILE_LEDGER_H
#define HEAPWIRE_AGENT_FILE_LEDGER_H

#include "agent/file/live_heap.h"
#include "agent/file/live_mappings.h"
#include "agent/file/live_pools.h"
#include "proto/wire/pool_list.h"

/* Starts as zeros. */
struct ledger {
    struct live_heap heap;
    struct live_mappings mappings;
    struct live_pools pools; /* All of them if any is to be scanned, since a pool can get its name late. */
    char scan_pools[POOL_LIST_BYTES];
    bool is_scanned[LIVE_POOLS];
    bool has_failed; /* For want of memory, or of a use for it. It then holds nothing. */
    bool has_gaps, misses_calls, has_other_malloc;
    struct page_buffer runs;
};

void ledger_begin(struct ledger *l, const Heapwire__Process *process);

/* Takes any of the agent's own messages. A column must have VARINT_MAX_BYTES of memory after it. */
void ledger_note(struct ledger *l, const Heapwire__AgentMessage *message);

void ledger_abandon(struct ledger *l); /* Releases its memory. It has failed from then on. */

#endif
