#include "server/ingest/model/model.h"

#include <inttypes.h>

#include "proto/base/numbers.h"
#include "server/ingest/write/title_text.h"

enum { EXTRA_SUCCESSOR = 2 }; /* Of a free, in the heap or a custom allocator. */

int model_init(struct model *m, struct store *store, uint64_t page_bytes, uint32_t block_records,
               struct heapwire_error *err)
{
    *m = (struct model){.page_bytes = page_bytes};
    TRY(recorder_init(&m->recorder, store, block_records, err));
    TRY(heap_table_init(&m->heap, err));
    return array_extend(&m->spans, ALLOCATOR_FIXED_COUNT, err);
}

void model_free(struct model *m)
{
    recorder_free(&m->recorder);
    heap_table_free(&m->heap);
    heap_list_free(&m->listed_heap);
    arenas_free(&m->heap_arenas);
    failures_free(&m->failures);
    unmatched_free(&m->unmatched);
    for (size_t i = 0; i < m->spans.count; i++) spans_free(&m->spans.items[i]);
    free(m->spans.items);
    for (size_t i = 0; i < m->pools.count; i++) {
        stand_ins_free(&m->pools.items[i].stand_ins);
        arenas_free(&m->pools.items[i].arenas);
        free(m->pools.items[i].spare.slots);
    }
    free(m->pools.items);
    superseded_free(&m->superseded);
    free(m->taken.items);
    page_state_free(&m->pages);
    *m = (struct model){0};
}

__attribute__((always_inline)) static inline void end_heap_block(struct model *m, struct live_block block,
                                                                 const struct origin *o, unsigned kind, bool is_plain)
{
    struct recorder *r = &m->recorder;
    uint32_t allocator = !is_plain && r->has_heap_handles ? r->sites.items[block.site].allocator : ALLOCATOR_HEAP;
    recorder_put_free(r, o, allocator, (struct allocation_ref){block.id, block.site}, kind, block.address,
                      block.left_bytes, 0, is_plain);
}

/* Returns the block's id. */
static __attribute__((noinline)) uint64_t end_heap_block_at(struct model *m, uint64_t address, const struct origin *o,
                                                            unsigned kind)
{
    struct live_block block = heap_take(&m->heap, heap_find(&m->heap, heap_hash(address), address));
    if (kind == RECORD_SUPERSEDED) unmatched_add_heap_block(&m->unmatched, &m->recorder, block.site);
    end_heap_block(m, block, o, kind, false);
    return block.id;
}

/* The rare part of a free. `id` is 0 if it matches no block. */
static inline int note_heap_free_extras(struct model *m, const struct event *e, uint64_t id, uint64_t size_bytes,
                                        struct heapwire_error *err)
{
    if (id && m->heap_arenas.member_count) TRY(arenas_end(&m->heap_arenas, id, &e->origin.thread, err));
    uint64_t successor = event_extra(e, EXTRA_SUCCESSOR);
    struct realloc_block freed = {id, e->address, size_bytes, e->origin.thread, 0};
    return successor ? reallocs_begin(&m->recorder.reallocs, freed, successor, err) : 0;
}

/* For the allocation that was just recorded. `pool` is as in struct realloc_block. */
static int end_realloc(struct recorder *r, const struct event *e, uint32_t pool, struct heapwire_error *err)
{
    struct realloc_block made = {r->block.next_id - 1, e->address, e->size, e->origin.thread, pool};
    return reallocs_end(&r->reallocs, made, r->store, &r->codec, err);
}

static inline int note_heap_extras(struct model *m, const struct event *e, struct allocation_ref ref,
                                   struct heapwire_error *err)
{
    if (m->recorder.reallocs.pending.count) TRY(end_realloc(&m->recorder, e, 0, err));
    if (event_extra(e, 1)) TRY(map_put(&m->unmatched.unpaired_sites, ref.site, true, err));
    if (!event_extra(e, 2) && !m->heap_arenas.member_count) return 0;
    return arenas_add(&m->heap_arenas, event_extra(e, 2), (struct live_block){ref.id, e->address, e->size, ref.site},
                      err);
}

static __attribute__((noinline)) int supersede(struct model *m, const struct event *e, struct heapwire_error *err)
{
    m->counts.superseded++;
    uint64_t id = end_heap_block_at(m, e->address, &e->origin, RECORD_SUPERSEDED);
    return arenas_end(&m->heap_arenas, id, &e->origin.thread, err);
}

/* Nearly all events are heap calls that need none of the model's options. With `is_plain`, the caller knows that. */
static inline bool is_plain_now(const struct model *m)
{
    return !m->heap_arenas.member_count && !m->recorder.reallocs.pending.count && recorder_is_plain(&m->recorder);
}

__attribute__((always_inline)) static inline int heap_allocate(struct model *m, const struct event *e, bool is_plain,
                                                               struct heapwire_error *err)
{
    uint32_t allocator = ALLOCATOR_HEAP;
    if (!is_plain && event_extra(e, 0))
        TRY(recorder_allocator(&m->recorder, ALLOCATOR_HEAP_HANDLE, e->extras[0], &allocator, err));
    if (e->size >> HEAP_SIZE_BITS)
        return error_set(err, HEAPWIRE_EPROTO, "no heap has a block of %" PRIu64 " bytes", e->size);

    TRY(heap_make_room(&m->heap, err));
    struct heap_place place;
    while ((place = heap_find(&m->heap, e->hash, e->address)).is_live) TRY(supersede(m, e, err));
    struct allocation_ref ref = recorder_next_allocation(&m->recorder, &e->origin, allocator);
    TRY(heap_put(&m->heap, place, (struct live_block){ref.id, e->address, e->size, ref.site}, err));
    recorder_put_allocation(&m->recorder, &e->origin, allocator, ref.site, e->address, e->size, 0, is_plain);
    m->counts.events++;
    return is_plain ? 0 : note_heap_extras(m, e, ref, err);
}

static __attribute__((noinline)) int note_unmatched_free(struct model *m, const struct event *e,
                                                         struct heapwire_error *err)
{
    m->counts.unmatched_frees++;
    if (m->unmatched.began_late || !event_extra(e, 1))
        unmatched_add_free(&m->unmatched, &m->recorder, &e->origin, ALLOCATOR_HEAP, event_extra(e, 0));
    return note_heap_free_extras(m, e, 0, event_extra(e, 0), err);
}

__attribute__((always_inline)) static inline int heap_release(struct model *m, const struct event *e, bool is_plain,
                                                              struct heapwire_error *err)
{
    m->counts.events++;
    struct heap_place place = heap_find(&m->heap, e->hash, e->address);
    if (!place.is_live) return note_unmatched_free(m, e, err);
    struct live_block block = heap_take(&m->heap, place);
    block.address = e->address;
    if (!is_plain) TRY(note_heap_free_extras(m, e, block.id, block.left_bytes, err));
    end_heap_block(m, block, &e->origin, 0, is_plain);
    return 0;
}

/* Cache misses that are started together overlap, so the blocks are taken in groups. */
static void free_arena(struct model *m, const struct event *e)
{
    uint64_t addresses[16];
    for (size_t count = COUNT_OF(addresses); count == COUNT_OF(addresses);) {
        struct live_block block;
        for (count = 0; count < COUNT_OF(addresses) && arenas_take(&m->heap_arenas, e->extras[0], &block); count++)
            __builtin_prefetch(heap_home(&m->heap, heap_hash(addresses[count] = block.address)), 1);
        for (size_t i = 0; i < count; i++) end_heap_block_at(m, addresses[i], &e->origin, 0);
    }
}

static int heap_destroy(struct model *m, const struct event *e, struct heapwire_error *err)
{
    const struct recorder *r = &m->recorder;
    uint64_t allocator = map_get(&r->allocator_by_key[ALLOCATOR_HEAP_HANDLE], e->extras[0]);
    const struct totals *left = &r->allocators.items[allocator].row.totals;
    for (size_t i = 0; allocator && left->unfreed_count && i < m->heap.capacity; i++) {
        const struct heap_bucket *b = &m->heap.buckets[i];
        /* Removing a block can move another into its slot. */
        for (size_t slot = 0; slot < HEAP_BUCKET_SLOTS;) {
            struct live_block block = b->lows[slot] ? heap_slot_get(&m->heap, b, slot) : (struct live_block){0};
            if (!block.id || r->sites.items[block.site].allocator != allocator) {
                slot++;
                continue;
            }
            TRY(arenas_end(&m->heap_arenas, block.id, NULL, err));
            end_heap_block_at(m, block.address, &e->origin, 0);
        }
    }
    return 0;
}

static int save_moment(struct model *m, enum statement statement, struct value label, struct heapwire_error *err)
{
    struct moment now = recorder_now(&m->recorder, m->now_ns);
    return store_run(m->recorder.store, statement, err,
                     VALUES(label, value_number(now.time_ns), value_number(now.position), value_number(now.next_id)));
}

static int save_mark(struct model *m, const ProtobufCBinaryData *text, struct heapwire_error *err)
{
    char *name = title_text(*text);
    int rc = name ? save_moment(m, STMT_INSERT_MARK, value_text(name), err) : error_no_memory(err);
    free(name);
    return rc;
}

static int save_wait(struct model *m, const struct event *e, struct heapwire_error *err)
{
    uint64_t wait_ns = min_u64(e->size, m->now_ns);
    m->counts.wait_ns += wait_ns;
    return store_run(
        m->recorder.store, STMT_INSERT_WAIT, err,
        VALUES(value_number(m->now_ns - wait_ns), value_number(m->now_ns), value_number(e->origin.thread)));
}

static int apply_custom(struct model *m, const struct event *e, struct heapwire_error *err)
{
    TRY(custom_apply(m, e, err));
    uint32_t pool = (uint32_t)e->extras[0] + 1;
    if (e->kind == EVENT(CUSTOM_ALLOC)) return end_realloc(&m->recorder, e, pool, err);
    if (e->kind != EVENT(CUSTOM_FREE) || !e->extras[EXTRA_SUCCESSOR]) return 0;
    struct taken old = m->taken.count ? m->taken.items[0] : (struct taken){0};
    struct realloc_block freed = {old.from.ref.id, e->address, old.size_bytes, e->origin.thread, pool};
    return reallocs_begin(&m->recorder.reallocs, freed, e->extras[EXTRA_SUCCESSOR], err);
}

static __attribute__((noinline)) int apply_other(struct model *m, const struct event *e, struct heapwire_error *err)
{
    switch (e->kind) {
    case EVENT(CUSTOM_ALLOC):
    case EVENT(CUSTOM_FREE):
    case EVENT(CUSTOM_FREE_ALL): m->counts.events++; return apply_custom(m, e, err);
    case EVENT(MMAP):
    case EVENT(MUNMAP):
    case EVENT(MPROTECT):
    case EVENT(MADVISE):
    case EVENT(MREMAP_FROM):
    case EVENT(MREMAP_TO):
    case EVENT(VIRTUAL_ALLOC):
    case EVENT(VIRTUAL_FREE):
    case EVENT(MAP_VIEW):
    case EVENT(UNMAP_VIEW): m->counts.events++; return pages_apply(m, e, err);
    case EVENT(HEAP_DESTROY): m->counts.events++; return heap_destroy(m, e, err);
    case EVENT(ARENA_FREE):
        m->counts.events++;
        free_arena(m, e);
        return 0;
    case EVENT(ARENA_FORGET):
        m->counts.events++;
        for (struct live_block block; arenas_take(&m->heap_arenas, e->extras[0], &block);)
            m->has_released_members = true;
        return 0;
    case EVENT(MARK): return save_mark(m, e->text, err);
    case EVENT(FRAME):
        m->counts.frames = max_u64(m->counts.frames, e->size + 1);
        return save_moment(m, STMT_INSERT_FRAME, value_number(e->size), err);
    case EVENT(WAIT): return save_wait(m, e, err);
    case EVENT(ALLOC_FAILED):
        if (e->extras[0] <= HEAPWIRE__FAILED_ALLOCATOR__FAILED_CUSTOM)
            return failures_add(&m->failures, e, &m->recorder, err);
        m->counts.unknown_events++;
        return 0;
    default: m->counts.unknown_events++; return 0;
    }
}

/* Whatever the agent's clock did, stored time never goes back. */
static inline void advance_time(struct model *m, struct event *e)
{
    if (__builtin_expect(e->origin.time_ns < m->now_ns, false)) e->origin.time_ns = m->now_ns;
    m->now_ns = e->origin.time_ns;
}

static __attribute__((noinline)) int apply_any(struct model *m, struct event *e, struct heapwire_error *err)
{
    advance_time(m, e);
    if (e->kind == EVENT(HEAP_ALLOC)) return heap_allocate(m, e, false, err);
    return e->kind == EVENT(HEAP_FREE) ? heap_release(m, e, false, err) : apply_other(m, e, err);
}

int model_apply(struct model *m, struct event *const *events, size_t count, struct heapwire_error *err)
{
    for (struct event *const *end = events + count; events < end; events++) {
        for (bool is_plain = is_plain_now(m); is_plain && (*events)->kind_byte <= EVENT(HEAP_FREE);) {
            struct event *e = *events;
            advance_time(m, e);
            TRY(e->kind_byte == EVENT(HEAP_FREE) ? heap_release(m, e, true, err) : heap_allocate(m, e, true, err));
            if (++events == end) return 0;
        }
        TRY(apply_any(m, *events, err));
    }
    return 0;
}

static bool has_live_bytes(struct model *m, uint64_t allocator, const struct event *e)
{
    uint64_t end = add_capped(e->address, max_u64(e->size, 1));
    return allocator < m->spans.count && range_map_find(&m->spans.items[allocator].ranges, e->address, end);
}

enum fit model_fit(struct model *m, const struct event *e)
{
    bool is_live;
    switch (e->kind) {
    case EVENT(HEAP_ALLOC):
    case EVENT(HEAP_FREE): is_live = heap_find(&m->heap, e->hash, e->address).is_live; break;
    case EVENT(CUSTOM_ALLOC):
    case EVENT(CUSTOM_FREE):
        is_live = has_live_bytes(m, map_get(&m->recorder.allocator_by_key[ALLOCATOR_CUSTOM], e->extras[0]), e);
        break;
    case EVENT(MMAP):
    case EVENT(MUNMAP):
    case EVENT(MREMAP_FROM):
    case EVENT(MREMAP_TO):
    case EVENT(VIRTUAL_ALLOC):
    case EVENT(VIRTUAL_FREE):
    case EVENT(MAP_VIEW):
    case EVENT(UNMAP_VIEW):
        is_live = has_live_bytes(m, ALLOCATOR_RESERVED, e) || has_live_bytes(m, ALLOCATOR_MAPPED, e);
        break;
    default: return FIT_NOW;
    }
    if (wire_is_release(e->kind)) return is_live ? FIT_NOW : FIT_UNMATCHED_FREE;
    if (!is_live) return FIT_NOW;
    return pages_may_overlay(e) ? FIT_OVERLAYS : FIT_SUPERSEDES;
}

uint64_t model_memory_bytes(const struct model *m)
{
    const struct recorder *r = &m->recorder;
    uint64_t size_bytes = r->stack_sites.count * sizeof *r->stack_sites.items +
                          r->sites.count * (sizeof *r->sites.items + sizeof *r->site_totals.items) +
                          (r->site_by_pair.capacity + r->tag_nodes.capacity + m->failures.latest_by_pair.capacity) *
                              sizeof(struct map_slot) +
                          m->failures.latest.count * sizeof(struct failure) + page_state_memory_bytes(&m->pages);
    size_bytes += heap_table_memory_bytes(&m->heap) + m->listed_heap.count * sizeof *m->listed_heap.blocks;
    for (const struct spans *s = m->spans.items; s < array_end(&m->spans); s++)
        size_bytes += range_map_memory_bytes(&s->ranges) + s->splits.count * sizeof *s->splits.items +
                      s->newest_split.capacity * sizeof(struct map_slot);
    for (size_t i = 0; i < m->pools.count; i++)
        size_bytes += arenas_memory_bytes(&m->pools.items[i].arenas) +
                      m->pools.items[i].spare.capacity * sizeof(struct heap_block);
    return size_bytes + arenas_memory_bytes(&m->heap_arenas);
}

static void count_survivor(void *set, struct live_block block)
{
    survivors_count(set, block.id);
}

static void place_survivor(void *set, struct live_block block)
{
    survivors_place(set, block);
}

static int begin_survivors(const struct model *m, struct survivors *out, struct heapwire_error *err)
{
    TRY(survivors_begin(out, m->recorder.block.next_id, err));
    heap_table_visit(&m->heap, count_survivor, out);
    heap_list_visit(&m->listed_heap, count_survivor, out);
    for (size_t i = 0; i < m->spans.count; i++) spans_visit(&m->spans.items[i], count_survivor, out);
    TRY(survivors_make_room(out, err));
    for (size_t i = 0; i < m->spans.count; i++) spans_visit(&m->spans.items[i], place_survivor, out);
    return 0;
}

int model_copy_survivors(const struct model *m, struct survivors *out, struct heapwire_error *err)
{
    TRY(begin_survivors(m, out, err));
    heap_table_visit(&m->heap, place_survivor, out);
    heap_list_visit(&m->listed_heap, place_survivor, out);
    return 0;
}

/* The table goes as it is copied, so that it and the set are never both whole in memory. */
int model_take_survivors(struct model *m, struct survivors *out, struct heapwire_error *err)
{
    out->has_addresses = true;
    TRY(begin_survivors(m, out, err));
    heap_table_drain(&m->heap, place_survivor, out);
    heap_list_drain(&m->listed_heap, place_survivor, out);
    return 0;
}
