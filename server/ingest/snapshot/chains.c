/* Makes sure that the agent's holders form chains that end, so that no stored snapshot can lead a query in a circle. */
#include "proto/wire/varint.h"
#include "server/ingest/snapshot/snapshot.h"

/* Where a chain ends. Any other value is a holder on its way. */
#define ENDS_LOST 0
#define ENDS_AT_ROOT FOUND_ROOT
#define ENDS_IN_SPARE (FOUND_ROOT + 1)

static inline bool is_spare(const struct open_snapshot *s, size_t index)
{
    return s->inventory.has_pools && !heap_block_id(&s->inventory.blocks.items[index]);
}

/* Each round takes every block on to its holder's holder, which at least halves what is left of its chain. Walking a
 * long list instead would wait for one cache miss after the other. */
static void jump_to_ends(uint32_t *ends, size_t count)
{
    bool has_moved = true;
    for (unsigned round = 0; has_moved && round <= bits_highest(count | 1); round++) {
        has_moved = false;
        for (size_t i = 0; i < count; i++) {
            if (ends[i] == ENDS_LOST || ends[i] >= FOUND_ROOT) continue;
            ends[i] = ends[ends[i] - 1];
            has_moved = true;
        }
    }
}

static bool do_all_end(const struct open_snapshot *s, bool is_shortest)
{
    const struct found_verdict *verdicts = s->findings.verdicts.items;
    size_t count = s->findings.verdicts.count;
    uint32_t *ends = (uint32_t *)s->order.items;
    for (size_t i = 0; i < count; i++) {
        struct found_verdict v = verdicts[i];
        uint32_t holder = is_shortest && v.nearest && v.nearest != FOUND_LOST ? v.nearest : v.holder;
        ends[i] = is_spare(s, i) ? ENDS_IN_SPARE : holder < FOUND_ROOT ? holder : ENDS_AT_ROOT;
    }
    jump_to_ends(ends, count);
    for (size_t i = 0; i < count; i++)
        if (!is_spare(s, i) && ends[i] != (verdicts[i].nearest == FOUND_LOST ? ENDS_LOST : ENDS_AT_ROOT)) return false;
    return true;
}

int snapshot_check_chains(struct open_snapshot *s, struct heapwire_error *err)
{
    if (do_all_end(s, false) && (!s->findings.has_nearest || do_all_end(s, true))) return 0;
    return error_set(err, HEAPWIRE_EPROTO, "a snapshot's holders do not lead to a root or a lost block");
}
