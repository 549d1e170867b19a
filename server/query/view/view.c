#include "server/query/view/view.h"

#include "proto/base/numbers.h"
#include "proto/wire/end_cause.h"

int view_of_store(struct store *s, struct survivors *survivors, struct view **out, struct heapwire_error *err)
{
    struct view *v = calloc(1, sizeof *v);
    int rc = v ? 0 : error_no_memory(err);
    if (v)
        *v = (struct view){.store = store_retain(s), .rollback_count = store_rollback_count(s), .hold = store_hold(s)};
    if (rc == 0 && survivors) rc = arena_new(&v->arena, v->indexes.survivors, 1, err);
    if (rc == 0 && survivors) {
        *v->indexes.survivors = *survivors;
        *survivors = (struct survivors){0};
    }
    if (rc == 0) rc = facts_read(v, err);
    if (rc == 0) rc = snapshots_read(v, err);
    if (rc < 0) {
        if (survivors) survivors_free(survivors);
        view_close(v);
        return rc;
    }
    *out = v;
    return 0;
}

int view_open(const char *path, struct view **out, struct heapwire_error *err)
{
    struct store *s;
    TRY(store_open(path, STORE_READ, &s, err));
    struct view *v = NULL;
    int rc = view_of_store(s, NULL, &v, err);
    store_release(s);
    if (rc == 0) rc = coverage_assess(v, err);
    if (rc == 0)
        *out = v;
    else
        view_close(v);
    return rc;
}

int view_abandon(struct view *v, struct heapwire_error *err)
{
    if (!v->session.live) return 0;
    Heapwire__Gap gap = HEAPWIRE__GAP__INIT;
    gap.from_ns = gap.to_ns = v->session.duration_ns;
    gap.cause = v->session.end_cause = end_cause_name(END_COLLECTOR_CRASHED);
    v->session.live = false;
    TRY(array_push(&v->facts.gaps, err, gap));
    return coverage_assess(v, err);
}

static int add_sites(void *view, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    struct view *v = view;
    if (v->pinned_site_count) row_count = min_u64(row_count, v->pinned_site_count - v->sites.count);
    TRY(array_reserve(&v->sites, rows->list_row_count, err));
    for (size_t i = 0; i < row_count; i++) {
        uint64_t allocator = rows->columns[SITE_ALLOCATOR][i], stack = rows->columns[SITE_STACK][i];
        uint64_t tag = rows->columns[SITE_TAG][i];
        if (allocator >= v->allocators.count || stack > MAX_NODES || tag > MAX_TAGS)
            return store_damaged(v->store, err, "a site has an unknown allocator, stack or tag");
        v->sites.items[v->sites.count++] = (struct site){(uint32_t)allocator, (uint32_t)stack, (uint32_t)tag};
    }
    return 0;
}

int view_pin(struct view *v, size_t site_count, struct heapwire_error *err)
{
    v->pinned_site_count = site_count;
    return blocks_pin_last(v, err);
}

int view_need_contents(struct view *v, struct heapwire_error *err)
{
    if (v->has_contents) return 0;
    TRY(view_need_allocators(v, err));
    TRY(blocks_read_directory(v, err));
    /* A capture that lends its store has written the directory itself. */
    if (!v->indexes.survivors && !v->pinned_site_count) TRY(chunk_directory_check(v->store, err));
    v->sites.count = 0;
    TRY(chunk_read_list(LIST_SITES, MAX_SITES, v->store, add_sites, v, err));
    TRY(indexes_read_directories(v, err));
    v->has_contents = true;
    return 0;
}

bool view_is_outdated(const struct view *v)
{
    return v->rollback_count != store_rollback_count(v->store);
}

static void free_readers(struct view *v)
{
    block_reader_free(&v->blocks.reader);
    chunk_reader_free(&v->indexes.reader);
    block_reader_free(&v->indexes.times);
}

void view_fork(const struct view *v, struct view *fork)
{
    *fork = *v;
    fork->blocks.reader = fork->indexes.times = (struct block_reader){0};
    fork->indexes.reader = (struct chunk_reader){0};
    fork->blocks.read_block_plus_1 = fork->indexes.times_block_plus_1 = fork->blocks.decoded_count = 0;
}

void view_join(struct view *v, struct view *fork)
{
    v->blocks.decoded_count += fork->blocks.decoded_count;
    free_readers(fork);
}

void view_close(struct view *v)
{
    if (!v) return;
    free(v->facts.gaps.items);
    free(v->facts.hooked_mismatches.items);
    free(v->coverage.warnings.items);
    free(v->coverage.caveats.items);
    snapshots_free(&v->snapshots);
    free(v->allocators.items);
    free(v->blocks.items);
    free(v->blocks.summaries.items);
    free(v->blocks.pinned_summary.items);
    free(v->blocks.bounds);
    free(v->sites.items);
    free(v->indexes.far_frees.items);
    free(v->indexes.checkpoints.items);
    free(v->indexes.stored_survivors.items);
    if (v->indexes.survivors) survivors_free(v->indexes.survivors);
    folded_free(&v->folded);
    view_drop_names(v);
    free(v->tags.items);
    free(v->threads.items);
    map_free(&v->threads.by_id);
    free_readers(v);
    arena_free(&v->arena);
    store_release(v->plain_tables);
    store_drop_hold(v->store, v->hold);
    store_release(v->store);
    free(v);
}
