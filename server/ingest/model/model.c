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

__attribute__((always_inline)) static inline void end_heap_block(struct model *m, const struct heap_block *block,
                                                                 const struct origin *o, unsigned kind)
{
    struct recorder *r = &m->recorder;
    struct allocation_ref ref = {heap_block_id(block), block->site};
    uint32_t allocator = r->has_heap_handles ? r->sites.items[block->site].allocator : ALLOCATOR_HEAP;
    recorder_release(r, o, allocator, ref, kind, block->address, heap_block_size(block), 0);
}

static __attribute__((noinline)) void end_heap_block_rarely(struct model *m, const struct heap_block *block,
                                                            const struct origin *o, unsigned kind)
{
    end_heap_block(m, block, o, kind);
}

/* The rare part of a free. `old` is NULL if it matches no block. */
static __attribute__((noinline)) int note_heap_free_extras(struct model *m, const struct event *e,
                                                           const struct heap_block *old, struct heapwire_error *err)
{
    struct realloc_block freed = {old ? heap_block_id(old) : 0, e->address, old ? heap_block_size(old) : e->extras[0],
                                  e->origin.thread, 0};
    if (old && m->heap_arenas.member_count) TRY(arenas_end(&m->heap_arenas, freed.id, &e->origin.thread, err));
    return e->extras[EXTRA_SUCCESSOR] ? reallocs_begin(&m->recorder.reallocs, freed, e->extras[EXTRA_SUCCESSOR], err)
                                      : 0;
}

/* For the allocation that was just recorded. `pool` is as in struct realloc_block. */
static int end_realloc(struct recorder *r, const struct event *e, uint32_t pool, struct heapwire_error *err)
{
    struct realloc_block made = {r->block.next_id - 1, e->address, e->size, e->origin.thread, pool};
    return reallocs_end(&r->reallocs, made, r->store, &r->codec, err);
}

static __attribute__((noinline)) int note_heap_extras(struct model *m, const struct event *e, struct allocation_ref ref,
                                                      struct heapwire_error *err)
{
    if (m->recorder.reallocs.pending.count) TRY(end_realloc(&m->recorder, e, 0, err));
    if (e->extras[1]) TRY(map_put(&m->unmatched.unpaired_sites, ref.site, true, err));
    if (!e->extras[2] && !m->heap_arenas.member_count) return 0;
    return arenas_add(&m->heap_arenas, e->extras[2], (struct live_block){ref.id, e->address, e->size, ref.site}, err);
}

static inline int heap_allocate(struct model *m, const struct event *e, struct heapwire_error *err)
{
    uint32_t allocator = ALLOCATOR_HEAP;
    if (e->extras[0]) TRY(recorder_allocator(&m->recorder, ALLOCATOR_HEAP_HANDLE, e->extras[0], &allocator, err));
    if (e->size >> HEAP_SIZE_BITS)
        return error_set(err, HEAPWIRE_EPROTO, "no heap has a block of %" PRIu64 " bytes", e->size);

    uint64_t hash = heap_hash(e->address);
    struct heap_shard *shard = heap_shard_of(&m->heap, hash);
    if (!shard->room) TRY(heap_shard_grow(shard, err));
    struct heap_block *slot = heap_find(shard, hash, e->address);
    if (slot->id_and_size) {
        m->counts.superseded++;
        unmatched_add_heap_block(&m->unmatched, &m->recorder, slot->site);
        end_heap_block_rarely(m, slot, &e->origin, RECORD_SUPERSEDED);
        TRY(arenas_end(&m->heap_arenas, heap_block_id(slot), &e->origin.thread, err));
    } else {
        shard->room--;
    }
    struct allocation_ref ref = recorder_allocate(&m->recorder, &e->origin, allocator, e->address, e->size, 0);
    *slot = heap_block_make(e->address, e->size, ref.id, ref.site);
    bool is_plain = !(e->extras[1] | e->extras[2] | m->heap_arenas.member_count | m->recorder.reallocs.pending.count);
    return is_plain ? 0 : note_heap_extras(m, e, ref, err);
}

static inline int heap_release(struct model *m, const struct event *e, struct heapwire_error *err)
{
    uint64_t hash = heap_hash(e->address);
    struct heap_shard *shard = heap_shard_of(&m->heap, hash);
    struct heap_block *slot = heap_find(shard, hash, e->address);
    if (!slot->id_and_size) {
        m->counts.unmatched_frees++;
        if (m->unmatched.began_late || !e->extras[1])
            unmatched_add_free(&m->unmatched, &m->recorder, &e->origin, ALLOCATOR_HEAP, e->extras[0]);
        return note_heap_free_extras(m, e, NULL, err);
    }
    if (m->heap_arenas.member_count | e->extras[EXTRA_SUCCESSOR]) TRY(note_heap_free_extras(m, e, slot, err));
    end_heap_block(m, slot, &e->origin, 0);
    heap_remove(shard, slot);
    return 0;
}

/* Cache misses that are started together overlap, so the blocks are taken in groups. */
static void free_arena(struct model *m, const struct event *e)
{
    uint64_t addresses[16];
    for (size_t count = COUNT_OF(addresses); count == COUNT_OF(addresses);) {
        struct live_block block;
        for (count = 0; count < COUNT_OF(addresses) && arenas_take(&m->heap_arenas, e->extras[0], &block); count++) {
            uint64_t hash = heap_hash(addresses[count] = block.address);
            const struct heap_block *home = heap_home(heap_shard_of(&m->heap, hash), hash);
            __builtin_prefetch(home, 1);
            __builtin_prefetch((const char *)(home + 1) + offsetof(struct heap_block, id_and_size), 1);
        }
        for (size_t i = 0; i < count; i++) {
            uint64_t hash = heap_hash(addresses[i]);
            struct heap_shard *shard = heap_shard_of(&m->heap, hash);
            struct heap_block *slot = heap_find(shard, hash, addresses[i]);
            end_heap_block_rarely(m, slot, &e->origin, 0);
            heap_remove(shard, slot);
        }
    }
}

static int heap_destroy(struct model *m, const struct event *e, struct heapwire_error *err)
{
    const struct recorder *r = &m->recorder;
    uint64_t allocator = map_get(&r->allocator_by_key[ALLOCATOR_HEAP_HANDLE], e->extras[0]);
    for (int i = 0; allocator && i < HEAP_SHARDS && r->allocators.items[allocator].row.totals.unfreed_count; i++) {
        struct heap_shard *shard = &m->heap.shards[i];
        for (struct heap_block *slot = shard->slots; slot < shard->slots + shard->capacity; slot++) {
            /* Removing a block can move another into its slot. */
            while (slot->id_and_size && r->sites.items[slot->site].allocator == allocator) {
                TRY(arenas_end(&m->heap_arenas, heap_block_id(slot), NULL, err));
                end_heap_block_rarely(m, slot, &e->origin, 0);
                heap_remove(shard, slot);
            }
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

int model_apply(struct model *m, struct event **next, const struct event *end, uint64_t before_ns,
                struct heapwire_error *err)
{
    struct event *e = *next;
    for (; e < end && e->origin.time_ns < before_ns; e++) {
        /* Whatever the agent's clock did, stored time never goes back. */
        e->origin.time_ns = m->now_ns = max_u64(m->now_ns, e->origin.time_ns);
        if (e->kind == EVENT(HEAP_ALLOC)) {
            TRY(heap_allocate(m, e, err));
            m->counts.events++;
        } else if (e->kind == EVENT(HEAP_FREE)) {
            TRY(heap_release(m, e, err));
            m->counts.events++;
        } else {
            TRY(apply_other(m, e, err));
        }
    }
    *next = e;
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
    case EVENT(HEAP_FREE): {
        uint64_t hash = heap_hash(e->address);
        is_live = heap_find(heap_shard_of(&m->heap, hash), hash, e->address)->id_and_size;
        break;
    }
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
    for (int i = 0; i < HEAP_SHARDS; i++) size_bytes += m->heap.shards[i].capacity * sizeof(struct heap_block);
    for (const struct spans *s = m->spans.items; s < array_end(&m->spans); s++)
        size_bytes += range_map_memory_bytes(&s->ranges) + s->splits.count * sizeof *s->splits.items +
                      s->newest_split.capacity * sizeof(struct map_slot);
    for (size_t i = 0; i < m->pools.count; i++)
        size_bytes += arenas_memory_bytes(&m->pools.items[i].arenas) +
                      m->pools.items[i].spare.capacity * sizeof(struct heap_block);
    return size_bytes + arenas_memory_bytes(&m->heap_arenas);
}

static inline void visit_heap_shard(const struct heap_shard *shard, live_block_fn *visit, void *context)
{
    for (const struct heap_block *b = shard->slots; b < shard->slots + shard->capacity; b++)
        if (b->id_and_size)
            visit(context, (struct live_block){heap_block_id(b), b->address, heap_block_size(b), b->site});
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
    for (int i = 0; i < HEAP_SHARDS; i++) visit_heap_shard(&m->heap.shards[i], count_survivor, out);
    for (size_t i = 0; i < m->spans.count; i++) spans_visit(&m->spans.items[i], count_survivor, out);
    TRY(survivors_make_room(out, err));
    for (size_t i = 0; i < m->spans.count; i++) spans_visit(&m->spans.items[i], place_survivor, out);
    return 0;
}

int model_copy_survivors(const struct model *m, struct survivors *out, struct heapwire_error *err)
{
    TRY(begin_survivors(m, out, err));
    for (int i = 0; i < HEAP_SHARDS; i++) visit_heap_shard(&m->heap.shards[i], place_survivor, out);
    return 0;
}

/* Each shard goes as soon as it is copied, so that the table and the set are never both whole in memory. */
int model_take_survivors(struct model *m, struct survivors *out, struct heapwire_error *err)
{
    out->has_addresses = true;
    TRY(begin_survivors(m, out, err));
    for (int i = 0; i < HEAP_SHARDS; i++) {
        visit_heap_shard(&m->heap.shards[i], place_survivor, out);
        heap_shard_free(&m->heap.shards[i]);
    }
    return 0;
}
