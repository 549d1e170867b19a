#include "server/sql/tables/source.h"

#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/query/engine/unfreed.h"

enum { MAX_WINDOW_BLOCKS = 64, MAX_LATER_BLOCKS = 4 * BLOCK_RECORDS, MAX_TAG_BYTES = 4 << 20 };

static int compare_numbers(const void *left, const void *right)
{
    return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

static struct source_block *find_kept(const struct source *s, size_t number)
{
    for (size_t i = 0; i < SOURCE_KEPT_BLOCKS && s->kept[i]; i++)
        if (s->kept[i]->number_plus_1 == number + 1) return s->kept[i];
    return NULL;
}

static int decode(struct source *s, size_t number)
{
    struct view *v = s->q->view;
    TRY(query_progress(s->q, "reading events", number, v->blocks.count));
    return view_read_block(v, number, BLOCK_WANT_ALL, s->q->err);
}

size_t source_find_allocation(const struct source_block *b, uint64_t id)
{
    if (!b->is_folded) return id - b->info.first_id;
    size_t at;
    SEARCH(at, b->info.allocation_count, b->records[at].id < id);
    return at < b->info.allocation_count && b->records[at].id == id ? at : b->info.allocation_count;
}

static int keep_folded_block(struct source *s, size_t number, struct source_block *b)
{
    struct view *v = s->q->view;
    TRY(query_progress(s->q, "reading events", number, v->blocks.count));
    TRY(view_read_kept(v, number, s->q->err));
    b->number_plus_1 = number + 1;
    b->parts = b->free_count = 0;
    b->is_folded = true;
    b->info = v->blocks.items[number].info;
    b->info.record_count = b->info.allocation_count = (uint32_t)v->folded.rows.count;
    for (size_t i = 0; i < v->folded.rows.count; i++) {
        b->records[i] = v->folded.rows.items[i].record;
        b->allocations[i] = (uint16_t)i;
    }
    return 0;
}

static int keep_block(struct source *s, size_t number, struct source_block **out)
{
    struct view *v = s->q->view;
    struct source_block **slot = s->kept;
    for (size_t i = 1; i < SOURCE_KEPT_BLOCKS && *slot; i++)
        if (!s->kept[i] || s->kept[i]->used_at < (*slot)->used_at) slot = &s->kept[i];
    if (!*slot) *slot = calloc(1, sizeof **slot);
    if (!*slot) return error_no_memory(s->q->err);
    if (number < v->folded.block_count) return keep_folded_block(s, number, *out = *slot);
    TRY(decode(s, number));

    struct source_block *b = *out = *slot;
    b->is_folded = false;
    b->number_plus_1 = number + 1;
    b->parts = 0;
    b->info = v->blocks.items[number].info;
    memcpy(b->records, v->blocks.reader.records, b->info.record_count * sizeof *b->records);
    memcpy(b->allocations, v->blocks.reader.table->allocation_records,
           b->info.allocation_count * sizeof *b->allocations);
    b->free_count = 0;
    for (size_t i = 0; i < b->info.record_count; i++)
        if (b->records[i].kind & RECORD_FREE) b->frees[b->free_count++] = (uint16_t)i;
    return 0;
}

static void note_block_of_part(void *source, const struct live_part *part)
{
    struct source *s = source;
    s->blocks_with_unfreed[blocks_find_id(&s->q->view->blocks, part->id)] = true;
}

static int find_blocks_with_unfreed(struct source *s)
{
    if (s->blocks_with_unfreed) return 0;
    struct view *v = s->q->view;
    TRY(arena_new(&s->q->arena, s->blocks_with_unfreed, v->blocks.count, s->q->err));
    return unfreed_visit_survivors(s->q, 1, v->blocks.end.next_id, note_block_of_part, s);
}

static void note_part(void *block, const struct live_part *part)
{
    struct source_block *b = block;
    size_t index = source_find_allocation(b, part->id);
    b->is_unfreed[index] = true;
    b->unfreed_bytes[index] += part->bytes;
}

static int add_unfreed(struct source *s, struct source_block *b)
{
    memset(b->is_unfreed, 0, sizeof b->is_unfreed);
    memset(b->unfreed_bytes, 0, sizeof b->unfreed_bytes);
    return unfreed_visit_survivors(s->q, b->info.first_id, blocks_first_id(&s->q->view->blocks, b->number_plus_1),
                                   note_part, b);
}

static int visit_far_frees(struct source *s, uint64_t first_id, uint64_t end_id, far_free_fn *visit, void *context)
{
    struct view *v = s->q->view;
    return far_frees_visit(v, (struct far_search){first_id, end_id, 0, v->blocks.end.position, NULL, true, true}, visit,
                           context, s->q->err);
}

static void note_freed_time(void *source, const struct far_free *far)
{
    struct source *s = source;
    if (far->kind & RECORD_LEAVES) return;
    s->window_freed_ns_plus_1.items[far->id - blocks_first_id(&s->q->view->blocks, s->window.first)] = far->time_ns + 1;
}

/* A chunk of long lives bears on many blocks, so a scan takes ever more blocks at a time, in either direction. */
static int move_window(struct source *s, size_t number)
{
    const struct view *v = s->q->view;
    struct block_span old = s->window, next = {number, number + 1};
    size_t count = min_u64(max_u64(4 * (old.end - old.first), 1), MAX_WINDOW_BLOCKS);
    if (number >= old.first && number < old.end) return 0;
    if (number == old.end) next.end = min_u64(number + count, v->blocks.count);
    if (next.end == old.first) next.first = next.end - min_u64(count, next.end - v->folded.block_count);

    uint64_t first_id = blocks_first_id(&v->blocks, next.first), end_id = blocks_first_id(&v->blocks, next.end);
    s->window_freed_ns_plus_1.count = 0;
    TRY(array_extend(&s->window_freed_ns_plus_1, end_id - first_id, s->q->err));
    s->window = next;
    return visit_far_frees(s, first_id, end_id, note_freed_time, s);
}

static void note_kept_freed_time(void *block, const struct far_free *far)
{
    struct source_block *b = block;
    if (!(far->kind & RECORD_LEAVES)) b->freed_ns_plus_1[source_find_allocation(b, far->id)] = far->time_ns + 1;
}

static int add_freed_times(struct source *s, struct source_block *b)
{
    if (b->is_folded) {
        memset(b->freed_ns_plus_1, 0, sizeof b->freed_ns_plus_1);
        uint64_t end_id = blocks_first_id(&s->q->view->blocks, b->number_plus_1);
        return visit_far_frees(s, b->info.first_id, end_id, note_kept_freed_time, b);
    }
    TRY(move_window(s, b->number_plus_1 - 1));
    memcpy(b->freed_ns_plus_1,
           s->window_freed_ns_plus_1.items + (b->info.first_id - blocks_first_id(&s->q->view->blocks, s->window.first)),
           b->info.allocation_count * sizeof *b->freed_ns_plus_1);
    for (size_t i = 0; i < b->free_count; i++) {
        const struct record *r = &b->records[b->frees[i]];
        if (!(r->kind & (RECORD_FAR | RECORD_LEAVES))) b->freed_ns_plus_1[r->id - b->info.first_id] = r->time_ns + 1;
    }
    return 0;
}

static int add_frees_by_id(struct source *s, struct source_block *b)
{
    uint64_t *keys = malloc(BLOCK_RECORDS * sizeof *keys);
    if (!keys) return error_no_memory(s->q->err);
    for (size_t i = 0; i < b->free_count; i++) keys[i] = b->records[b->frees[i]].id * BLOCK_RECORDS + b->frees[i];
    qsort(keys, b->free_count, sizeof *keys, compare_numbers);
    for (size_t i = 0; i < b->free_count; i++) b->frees_by_id[i] = keys[i] % BLOCK_RECORDS;
    free(keys);
    return 0;
}

/* Only a free of a part is stored with an address. In the order of ids, each earlier block is decoded once. */
static int add_free_addresses(struct source *s, struct source_block *b)
{
    struct view *v = s->q->view;
    const struct record *records = NULL;
    const uint16_t *allocations = NULL;
    uint64_t first_id = 0, end_id = 0;
    for (size_t i = 0; i < b->free_count; i++) {
        struct record *r = &b->records[b->frees_by_id[i]];
        if (r->kind & RECORD_PART) continue;
        if (r->id < v->facts.window.start.next_id) {
            struct record allocation;
            TRY(view_find_kept(v, r->id, &allocation, s->q->err));
            r->address = allocation.address;
            continue;
        }
        if (!records || r->id >= end_id) {
            size_t number = blocks_find_id(&v->blocks, r->id);
            const struct source_block *kept = find_kept(s, number);
            if (!kept) TRY(decode(s, number));
            records = kept ? kept->records : v->blocks.reader.records;
            allocations = kept ? kept->allocations : v->blocks.reader.table->allocation_records;
            first_id = blocks_first_id(&v->blocks, number);
            end_id = blocks_first_id(&v->blocks, number + 1);
        }
        r->address = records[allocations[r->id - first_id]].address;
    }
    return 0;
}

struct later_search {
    const struct blocks *all;
    struct source_block *block;
};

static void note_later_block(void *search, const struct far_free *far)
{
    const struct later_search *l = search;
    struct source_block *b = l->block;
    uint64_t key = (far->id - b->info.first_id) << 32 | blocks_find_position(l->all, far->position);
    size_t count = b->later_blocks.count;
    if (count && b->later_blocks.items[count - 1] == key) return;
    if (count == MAX_LATER_BLOCKS)
        b->has_too_many_later_blocks = true;
    else
        b->later_blocks.items[b->later_blocks.count++] = key;
}

static int add_later_blocks(struct source *s, struct source_block *b)
{
    TRY(array_reserve(&b->later_blocks, MAX_LATER_BLOCKS, s->q->err));
    b->later_blocks.count = 0;
    b->has_too_many_later_blocks = false;
    TRY(visit_far_frees(s, b->info.first_id, b->info.first_id + b->info.allocation_count, note_later_block,
                        &(struct later_search){&s->q->view->blocks, b}));
    qsort(b->later_blocks.items, b->later_blocks.count, sizeof *b->later_blocks.items, compare_numbers);
    return 0;
}

static int fetch_block(struct source *s, size_t number, unsigned parts, struct source_block **out)
{
    /* In the order of the parts' bits. */
    static int (*const adders[])(struct source *, struct source_block *) = {
        add_unfreed, add_freed_times, add_frees_by_id, add_free_addresses, add_later_blocks};
    struct source_block *b = find_kept(s, number);
    if (!b) TRY(keep_block(s, number, &b));
    b->used_at = ++s->clock;
    if (parts & SOURCE_FREE_ADDRESSES) parts |= SOURCE_FREES_BY_ID;
    for (unsigned i = 0; i < COUNT_OF(adders); i++) {
        if (parts & ~b->parts & 1U << i) TRY(adders[i](s, b));
        b->parts |= parts & 1U << i;
    }
    *out = b;
    return 0;
}

struct marks {
    const struct blocks *all;
    bool *by_block;
};

static void mark_block(void *marks, const struct far_free *far)
{
    const struct marks *m = marks;
    m->by_block[blocks_find_position(m->all, far->position)] = true;
}

static int find_frees_of_many(struct source *s, uint64_t first_id, uint64_t end_id, struct block_list *out)
{
    const struct view *v = s->q->view;
    struct marks marks = {&v->blocks, calloc(v->blocks.count, sizeof *marks.by_block)};
    if (!marks.by_block) return error_no_memory(s->q->err);
    int rc = query_progress(s->q, "reading events", 0, 0);
    if (rc == 0) rc = visit_far_frees(s, first_id, end_id, mark_block, &marks);
    size_t last_own = blocks_find_id(&v->blocks, end_id - 1);
    for (size_t number = max_u64(blocks_find_id(&v->blocks, first_id), v->folded.block_count);
         number < v->blocks.count && rc == 0; number++)
        if (number <= last_own || marks.by_block[number]) rc = array_push(out, s->q->err, (uint32_t)number);
    free(marks.by_block);
    return rc;
}

/* A join asks about one allocation after another, which the block can tell without reading a chunk. */
static int find_frees(struct source *s, uint64_t first_id, uint64_t end_id, struct block_list *out)
{
    out->count = 0;
    if (end_id - first_id > 1 || first_id < s->q->view->facts.window.start.next_id)
        return find_frees_of_many(s, first_id, end_id, out);
    size_t number = blocks_find_id(&s->q->view->blocks, first_id);
    struct source_block *b;
    TRY(fetch_block(s, number, SOURCE_LATER_BLOCKS, &b));
    if (b->has_too_many_later_blocks) return find_frees_of_many(s, first_id, end_id, out);

    const uint64_t *keys = b->later_blocks.items, index = first_id - b->info.first_id;
    size_t at;
    SEARCH(at, b->later_blocks.count, keys[at] >> 32 < index);
    TRY(array_push(out, s->q->err, (uint32_t)number));
    for (; at < b->later_blocks.count && keys[at] >> 32 == index; at++)
        if ((uint32_t)keys[at] > out->items[out->count - 1]) TRY(array_push(out, s->q->err, (uint32_t)keys[at]));
    return 0;
}

static int find_used_stacks(struct source *s)
{
    if (s->used_stacks) return 0;
    struct view *v = s->q->view;
    TRY(view_need_names(v, s->q->err));
    TRY(arena_new(&s->q->arena, s->used_stacks, v->names->nodes.count, s->q->err));
    for (size_t i = 0; i < v->sites.count; i++) s->used_stacks[v->sites.items[i].stack] = true;
    struct cursor c = store_query(v->store, STMT_SELECT_FAILED_ALLOCATIONS, s->q->err,
                                  VALUES(value_number(v->session.failed_allocation_count)));
    while (cursor_next(&c)) {
        enum { STACK_COLUMN = 5 };
        uint64_t node = cursor_number(&c, STACK_COLUMN);
        if (node < v->names->nodes.count) s->used_stacks[node] = true;
    }
    return cursor_close(&c);
}

static int find_tag_path(struct source *s, uint32_t tag, const char **out)
{
    struct view *v = s->q->view;
    TRY(view_need_tags(v, s->q->err));
    if (s->tag_bytes > MAX_TAG_BYTES) {
        arena_free(&s->tag_arena);
        s->tag_paths = NULL;
        s->tag_bytes = 0;
    }
    if (!s->tag_paths) TRY(arena_new(&s->tag_arena, s->tag_paths, v->tags.count, s->q->err));
    if (!s->tag_paths[tag]) {
        TRY(tags_path(v, tag, &s->tag_arena, &s->tag_paths[tag], s->q->err));
        s->tag_bytes += strlen(s->tag_paths[tag]);
    }
    *out = s->tag_paths[tag];
    return 0;
}

/* A failure may have left a part half made. */
static int begin_reading(struct source *s)
{
    if (s->has_failed) return s->q->err->code;
    s->is_reading = true;
    return 0;
}

static int end_reading(struct source *s, int rc)
{
    s->is_reading = false;
    return rc;
}

int source_fetch_block(struct source *s, size_t number, unsigned parts, struct source_block **out)
{
    TRY(begin_reading(s));
    return end_reading(s, fetch_block(s, number, parts, out));
}

int source_find_frees(struct source *s, uint64_t first_id, uint64_t end_id, struct block_list *out)
{
    TRY(begin_reading(s));
    return end_reading(s, find_frees(s, first_id, end_id, out));
}

int source_need_unfreed(struct source *s)
{
    TRY(begin_reading(s));
    return end_reading(s, find_blocks_with_unfreed(s));
}

int source_need_stacks(struct source *s)
{
    TRY(begin_reading(s));
    return end_reading(s, find_used_stacks(s));
}

int source_tag_path(struct source *s, uint32_t tag, const char **out)
{
    TRY(begin_reading(s));
    return end_reading(s, find_tag_path(s, tag, out));
}

int source_use_snapshot(struct source *s, uint64_t number, struct snapshot **out)
{
    TRY(begin_reading(s));
    return end_reading(s, query_use_snapshot(s->q, number, out));
}

int source_verdicts(struct source *s, const struct chunk *chunk, const struct verdict **out)
{
    TRY(begin_reading(s));
    return end_reading(s, verdict_cache_rows(&s->verdicts, s->q, chunk, out));
}

int source_root_ids(struct source *s, const struct snapshot *snapshot, const uint32_t **out)
{
    TRY(begin_reading(s));
    return end_reading(s, verdict_cache_root_ids(&s->verdicts, s->q, snapshot, out));
}

void source_clear(struct source *s)
{
    for (size_t i = 0; i < SOURCE_KEPT_BLOCKS && s->kept[i]; i++) {
        free(s->kept[i]->later_blocks.items);
        free(s->kept[i]);
    }
    arena_free(&s->tag_arena);
    free(s->window_freed_ns_plus_1.items);
    verdict_cache_free(&s->verdicts);
    *s = (struct source){.q = s->q, .refresh = s->refresh};
}
