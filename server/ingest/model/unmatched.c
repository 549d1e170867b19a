#include "server/ingest/model/unmatched.h"

#include <inttypes.h>

#include "proto/base/numbers.h"
#include "proto/wire/hook_spec.h"

enum { CHUNK_ROWS = 1 << 14 };

static int store_older_free(struct unmatched *u, struct recorder *r, const uint64_t row[OLDER_COLUMNS])
{
    TRY(chunk_writer_add(&u->older_frees, LIST_OLDER_FREES, row, &r->failure));
    if (u->older_frees.chunk.row_count < CHUNK_ROWS) return 0;
    return chunk_writer_finish(&u->older_frees, LIST_OLDER_FREES, r->store, &r->codec, &r->failure);
}

static struct mismatches *custom_of(const struct unmatched *u, uint64_t allocator)
{
    return allocator >= ALLOCATOR_FIXED_COUNT && allocator < u->custom.count ? &u->custom.items[allocator] : NULL;
}

void unmatched_add_free(struct unmatched *u, struct recorder *r, const struct origin *o, uint32_t allocator,
                        uint64_t size_bytes)
{
    uint32_t stack = recorder_describe_site(r, allocator, o->stack).stack;
    u->unsaved = true;
    if (!u->began_late) {
        struct mismatches *m = allocator == ALLOCATOR_HEAP ? &u->heap : custom_of(u, allocator);
        if (m && !m->free_count++) m->first_free_stack = stack;
        return;
    }
    if (allocator == ALLOCATOR_HEAP) u->older_heap_bytes = add_capped(u->older_heap_bytes, size_bytes);
    if (!r->failure.code) store_older_free(u, r, (const uint64_t[]){o->time_ns, allocator, stack, size_bytes});
}

static void add_blocks(struct unmatched *u, struct mismatches *m, const struct recorder *r, uint32_t site,
                       uint64_t count)
{
    u->unsaved = true;
    if (!m->block_count && site < r->sites.count) m->first_block_stack = r->sites.items[site].stack;
    m->block_count += count;
}

void unmatched_add_heap_block(struct unmatched *u, const struct recorder *r, uint32_t site)
{
    if (!map_get(&u->unpaired_sites, site)) add_blocks(u, &u->heap, r, site, 1);
}

int unmatched_add_custom(struct unmatched *u, uint32_t allocator, struct heapwire_error *err)
{
    return allocator < u->custom.count ? 0 : array_extend(&u->custom, (size_t)allocator + 1, err);
}

void unmatched_add_ranges(struct unmatched *u, const struct recorder *r, uint32_t allocator, uint32_t site,
                          uint64_t count)
{
    add_blocks(u, &u->custom.items[allocator], r, site, count);
}

void unmatched_claim_ranges(struct unmatched *u, uint32_t allocator, uint64_t count)
{
    u->unsaved = true;
    u->custom.items[allocator].block_count -= count;
}

int unmatched_note_hooked(struct unmatched *u, uint32_t key, struct heapwire_error *err)
{
    if (key > UINT16_MAX) return error_set(err, HEAPWIRE_EPROTO, "allocator id %" PRIu32 " is above 65535", key);
    for (size_t i = 0; i < u->hooked_keys.count; i++)
        if (u->hooked_keys.items[i] == key) return 0;
    if (u->hooked_keys.count == HOOK_SPEC_MAX_COUNT)
        return error_set(err, HEAPWIRE_EPROTO, "a capture has over %d hooked allocators", HOOK_SPEC_MAX_COUNT);
    u->unsaved = true;
    return array_push(&u->hooked_keys, err, (uint16_t)key);
}

static int save_hooked(const struct unmatched *u, struct recorder *r, uint16_t key, struct heapwire_error *err)
{
    static const struct mismatches none;
    const struct mismatches *m = custom_of(u, map_get(&r->allocator_by_key[ALLOCATOR_CUSTOM], key));
    if (!m) m = &none;
    return store_run(r->store, STMT_PUT_HOOKED_ALLOCATOR, err,
                     VALUES(value_number(key), value_number(m->free_count), value_number(m->first_free_stack),
                            value_number(m->block_count), value_number(m->block_count ? m->first_block_stack : 0)));
}

int unmatched_flush(struct unmatched *u, struct recorder *r, struct heapwire_error *err)
{
    if (!u->unsaved) return 0;
    u->unsaved = false;
    TRY(chunk_writer_save(&u->older_frees, LIST_OLDER_FREES, r->store, &r->codec, err));
    for (size_t i = 0; i < u->hooked_keys.count; i++) TRY(save_hooked(u, r, u->hooked_keys.items[i], err));
    return store_run(r->store, STMT_SET_UNMATCHED, err,
                     VALUES(value_number(u->heap.free_count), value_number(u->heap.first_free_stack),
                            value_number(u->heap.block_count), value_number(u->heap.first_block_stack),
                            value_number(u->older_heap_bytes)));
}

static void pass_mismatches(struct mismatches *m, struct state_stream *s)
{
    STATE_PASS(s, m->free_count);
    STATE_PASS(s, m->block_count);
    STATE_PASS(s, m->first_free_stack);
    STATE_PASS(s, m->first_block_stack);
}

void unmatched_pass(struct unmatched *u, struct state_stream *s)
{
    STATE_PASS(s, u->older_heap_bytes);
    pass_mismatches(&u->heap, s);
    size_t custom_count = state_bounded(s, u->custom.count, MAX_ALLOCATORS);
    size_t hooked_count = state_bounded(s, u->hooked_keys.count, HOOK_SPEC_MAX_COUNT);
    if (s->reads && (array_extend(&u->custom, custom_count, &s->failure) < 0 ||
                     array_extend(&u->hooked_keys, hooked_count, &s->failure) < 0))
        return;
    for (size_t i = 0; i < custom_count; i++) pass_mismatches(&u->custom.items[i], s);
    for (size_t i = 0; i < hooked_count; i++) STATE_PASS(s, u->hooked_keys.items[i]);
    state_map(s, &u->unpaired_sites);
}

void unmatched_free(struct unmatched *u)
{
    free(u->custom.items);
    free(u->hooked_keys.items);
    map_free(&u->unpaired_sites);
    chunk_writer_free(&u->older_frees);
}
