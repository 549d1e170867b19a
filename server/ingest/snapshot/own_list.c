#include "server/ingest/snapshot/own_list.h"

#include "proto/base/numbers.h"
#include "proto/wire/varint.h"

enum { MAX_SPARE = 1 << 26, MAX_MAPPINGS = 1 << 22 };

/* From the least that the agent leaves out of the roots to the most. */
enum owner { OWNER_TITLE, OWNER_NONE, OWNER_HEAP };

static const char other_blocks[] = "the agent's list of live blocks differs from what the recording's events give";
static const char other_mappings[] = "the agent's list of mappings differs from what the recording's events give";

struct taking {
    struct own_list *list;
    struct inventory *v;
    const struct recorder *r;
    struct heapwire_error *err;
};

static int take_block(const struct taking *t, uint64_t distance, uint64_t size_and_kind)
{
    struct own_list *list = t->list;
    const struct inventory *v = t->v;
    uint64_t address = list->last_address + distance, size_bytes = size_and_kind >> 2;
    bool is_sound = address >= list->last_address && !(size_bytes >> HEAP_SIZE_BITS);
    list->last_address = address;
    if (is_sound && (size_and_kind & 3) == HEAPWIRE__SNAPSHOT_BLOCKS__KIND__KIND_SPARE && v->has_pools &&
        list->spare.count < MAX_SPARE)
        return array_push(&list->spare, t->err, heap_block_make(address, size_bytes, 0, (uint32_t)list->matched_count));
    const struct heap_block *own =
        list->matched_count < v->blocks.count ? &v->blocks.items[list->matched_count++] : NULL;
    if (!is_sound || !own || own->address != address || heap_block_size(own) != size_bytes ||
        inventory_kind(v, t->r, own) != (size_and_kind & 3))
        list->failure = other_blocks;
    return 0;
}

static int take_mapping(const struct taking *t, uint64_t distance, uint64_t size_and_owner)
{
    struct own_list *list = t->list;
    uint64_t start = add_capped(list->mappings.count ? array_end(&list->mappings)[-1].end : 0, distance);
    if (list->mappings.count == MAX_MAPPINGS) list->failure = other_mappings;
    return array_push(
        &list->mappings, t->err,
        (struct listed_mapping){start, add_capped(start, size_and_owner >> 1), .is_of_heap = size_and_owner & 1});
}

static int take_pairs(const struct taking *t, ProtobufCBinaryData given,
                      int (*take)(const struct taking *t, uint64_t first, uint64_t second))
{
    static const uint8_t slack[2 * VARINT_MAX_BYTES];
    struct bytes *copy = &t->list->column;
    copy->count = 0;
    TRY(bytes_append(copy, given.data, given.len, t->err));
    TRY(bytes_append(copy, slack, sizeof slack, t->err));
    for (const uint8_t *next = copy->items, *end = next + given.len; next < end && !t->list->failure;) {
        uint64_t first = varint_get(&next), second = varint_get(&next);
        if (next > end) return error_set(t->err, HEAPWIRE_EPROTO, "a snapshot's list of blocks ends within one");
        TRY(take(t, first, second));
    }
    return 0;
}

/* Who has the address, by a list that `*at` goes through in order. Lowers *end to where that may change. */
static enum owner owner_at(const struct listed_mapping *all, size_t count, size_t *at, uint64_t address, uint64_t *end)
{
    while (*at < count && all[*at].end <= address) ++*at;
    if (*at == count) return OWNER_NONE;
    bool is_inside = all[*at].start <= address;
    *end = min_u64(*end, is_inside ? all[*at].end : all[*at].start);
    return !is_inside ? OWNER_NONE : all[*at].is_of_heap ? OWNER_HEAP : OWNER_TITLE;
}

/* Only symbols tell of what an allocator maps as it sets itself up, and the agent has none. */
static void compare_mappings(struct own_list *list, const struct inventory *v)
{
    size_t theirs_at = 0, ours_at = 0;
    for (uint64_t address = 0, end; address < UINT64_MAX; address = end) {
        end = UINT64_MAX;
        enum owner theirs = owner_at(list->mappings.items, list->mappings.count, &theirs_at, address, &end);
        enum owner ours = owner_at(v->mappings.items, v->mappings.count, &ours_at, address, &end);
        if (theirs > ours) list->failure = other_mappings;
        if (theirs < ours && ours == OWNER_HEAP)
            list->doubt = "only a collector can tell all of the allocator's own mappings";
    }
}

static int add_spare(const struct own_list *list, struct inventory *v, struct heapwire_error *err)
{
    size_t from = v->blocks.count, to = from + list->spare.count;
    TRY(array_extend(&v->blocks, to, err));
    for (size_t i = list->spare.count; i-- > 0;) {
        struct heap_block spare = list->spare.items[i];
        while (from > spare.site) v->blocks.items[--to] = v->blocks.items[--from];
        spare.site = 0;
        v->blocks.items[--to] = spare;
    }
    return 0;
}

int own_list_add(struct own_list *list, const Heapwire__SnapshotBlocks *message, struct inventory *v,
                 const struct recorder *r, bool lacks_blocks, struct heapwire_error *err)
{
    if (list->is_whole) return error_set(err, HEAPWIRE_EPROTO, "a snapshot's list of blocks goes on after its end");
    if (message->refused) list->failure = "the agent had no memory left for its list of live blocks";
    const struct taking t = {list, v, r, err};
    TRY(take_pairs(&t, message->blocks, take_block));
    TRY(take_pairs(&t, message->mappings, take_mapping));
    if (!message->last || list->failure) return 0;

    list->is_whole = true;
    compare_mappings(list, v);
    if (message->lacks_blocks && !lacks_blocks) list->doubt = "the agent took some heap calls to be unrecorded";
    if (!message->lacks_blocks && lacks_blocks)
        list->failure = "some heap calls are not recorded, which an agent without a collector cannot allow for";
    if (list->matched_count != v->blocks.count || v->blocks.count + list->spare.count >= INT32_MAX)
        list->failure = other_blocks;
    return list->failure || !list->spare.count ? 0 : add_spare(list, v, err);
}

void own_list_judge(const struct own_list *list, Heapwire__SnapshotEnd *end)
{
    if (list->failure)
        end->failure = (char *)list->failure;
    else if (!list->is_whole && !*end->failure)
        end->failure = "the recording lacks its list of live blocks";
    if (list->doubt && !*end->doubt) end->doubt = (char *)list->doubt;
}

void own_list_free(struct own_list *list)
{
    free(list->spare.items);
    free(list->mappings.items);
    free(list->column.items);
}
