/* snapshot.h: one snapshot from its SnapshotBegin to its end, and the steps in which it is stored. */
#ifndef HEAPWIRE_SERVER_INGEST_SNAPSHOT_SNAPSHOT_H
#define HEAPWIRE_SERVER_INGEST_SNAPSHOT_SNAPSHOT_H

#include "server/ingest/snapshot/findings.h"
#include "server/ingest/snapshot/own_list.h"

struct open_snapshot {
    uint32_t id; /* The agent's. */
    uint64_t number;
    struct moment moment;
    struct recorder *recorder;
    bool judges_heap, lacks_blocks, has_other_malloc;
    struct inventory inventory;
    struct own_list own_list; /* Of a recording. */
    struct findings findings;
    struct callers callers;

    size_t sent_block_count, sent_mapping_count;
    ARRAY(struct keyed) order; /* Room to work in, of at least 4 bytes for each block. */
    ARRAY(uint32_t) root_ids;  /* By root_use, once the roots are saved. */
    uint64_t lost_count;       /* Once the verdicts are. */
};

static inline int snapshot_reserve_order(struct open_snapshot *s, struct heapwire_error *err)
{
    return array_reserve(&s->order, s->inventory.blocks.count * sizeof(uint32_t) / sizeof *s->order.items + 1, err);
}

/* Fills the message's columns, which point into `room`, with as much of the inventory as fits and has yet to go. */
enum { SNAPSHOT_COLUMN_BYTES = 28 << 10, SNAPSHOT_ROOM_BYTES = SNAPSHOT_COLUMN_BYTES + 8 * VARINT_MAX_BYTES };
void snapshot_list_more(struct open_snapshot *s, uint8_t room[SNAPSHOT_ROOM_BYTES], Heapwire__SnapshotBlocks *out);

/* In this order. */
int snapshot_check_chains(struct open_snapshot *s, struct heapwire_error *err);
int snapshot_save_regions(struct open_snapshot *s, struct heapwire_error *err);
int snapshot_save_roots(struct open_snapshot *s, struct heapwire_error *err);
int snapshot_save_verdicts(struct open_snapshot *s, struct heapwire_error *err);

#endif
