#include "server/ingest/fold/keeper.h"

#include "proto/base/numbers.h"
#include "server/ingest/fold/fold.h"

/* With a size, the file gets all of it but for some room to write in, and the log at most an eighth and one commit. */
enum {
    MOST_COMMIT_BYTES = 4 << 20,
    COMMITS_PER_SIZE = 32,
    LOGS_PER_SIZE = 8,
    MOST_ROOM_BYTES = 12 << 20,
    LOG_BYTES_WITHOUT_SIZE = 64 << 20,
    STEPS_PER_WINDOW = 16, /* By time, the window moves on in steps of this part. */
};

struct keeper {
    struct store *store;
    struct folder *folder;
    struct keep keep;
    uint64_t commit_bytes, advanced_at_bytes, advanced_at_ns;
    ARRAY(struct allocator) allocators;
};

int keeper_choose(const Heapwire__CaptureBegin *begin, struct keep fallback, struct keep *out,
                  struct heapwire_error *err)
{
    char text[128] = "";
    *out = fallback;
    if (!begin->keep.len) return 0;
    for (size_t i = 0; i < min_u64(begin->keep.len, sizeof text - 1); i++)
        text[i] = begin->keep.data[i] >= ' ' && begin->keep.data[i] <= '~' ? (char)begin->keep.data[i] : '?';
    if (keep_parse("the title's --keep", text, out, err) == 0) return 0;
    return err->code = HEAPWIRE_EPROTO;
}

static int start(struct keeper *k, const struct window *w, bool is_new, uint64_t page_bytes, struct heapwire_error *err)
{
    uint64_t size_bytes = w->keep.size_bytes;
    k->commit_bytes = size_bytes ? min_u64(size_bytes / COMMITS_PER_SIZE, MOST_COMMIT_BYTES) : MOST_COMMIT_BYTES;
    if (is_new) TRY(store_make_shrinkable(k->store, err));
    if (is_new) TRY(window_write(k->store, w, err));
    TRY(store_limit_log(k->store, size_bytes ? size_bytes / LOGS_PER_SIZE : LOG_BYTES_WITHOUT_SIZE, err));
    return folder_open(k->store, k->store, page_bytes, &k->folder, err);
}

int keeper_open(struct store *s, struct keep keep, uint64_t page_bytes, struct keeper **out, struct heapwire_error *err)
{
    struct window w;
    bool has_row;
    *out = NULL;
    TRY(window_read(s, &w, &has_row, err));
    if (!has_row) w.keep = keep;
    if (!w.keep.size_bytes && !w.keep.duration_ns) return 0;
    struct keeper *k = calloc(1, sizeof *k);
    if (!k) return error_no_memory(err);
    *k = (struct keeper){.store = s, .keep = w.keep};
    int rc = start(k, &w, !has_row, page_bytes, err);
    if (rc < 0)
        keeper_close(k);
    else
        *out = k;
    return rc;
}

void keeper_close(struct keeper *k)
{
    if (!k) return;
    folder_close(k->folder);
    free(k->allocators.items);
    free(k);
}

bool keeper_is_due(const struct keeper *k, uint64_t now_ns)
{
    if (!k) return false;
    if (k->keep.duration_ns && now_ns > k->advanced_at_ns + k->keep.duration_ns / 2) return true;
    return store_written_bytes(k->store) - k->advanced_at_bytes >= k->commit_bytes;
}

/* One step takes blocks while all of these allow it. */
struct wish {
    uint64_t until_ns, held_position;
    uint64_t size_bytes, record_count; /* The block that passes either is the last. */
    bool takes_one;                    /* Even if it reaches past until_ns. */
};

struct plan {
    struct block_info blocks[FOLD_MAX_BLOCKS];
    size_t count;
    struct moment end;
};

static int make_plan(struct keeper *k, const struct recorder *r, struct wish wish, struct plan *out,
                     struct heapwire_error *err)
{
    const struct window *w = folder_window(k->folder);
    uint64_t size_bytes = 0, least_ns = w->start.time_ns, until_ns = wish.until_ns;
    out->count = 0;
    out->end = w->start;
    struct cursor c = store_query(k->store, STMT_SELECT_BLOCK_SIZES, err, VALUES(value_number(w->block_number)));
    while (cursor_next(&c)) {
        struct block_info b = {out->end.next_id, cursor_number(&c, 2), cursor_number(&c, 3),
                               (uint32_t)cursor_number(&c, 0), (uint32_t)cursor_number(&c, 1)};
        if (out->count == FOLD_MAX_BLOCKS || w->block_number + out->count >= r->block_number ||
            out->end.position + b.record_count > wish.held_position || size_bytes >= wish.size_bytes ||
            out->end.position - w->start.position >= wish.record_count ||
            (b.last_ns >= wish.until_ns && (out->count || !wish.takes_one))) {
            until_ns = min_u64(until_ns, b.first_ns);
            break;
        }
        out->blocks[out->count++] = b;
        out->end.position += b.record_count;
        out->end.next_id += b.allocation_count;
        least_ns = max_u64(least_ns, b.last_ns + 1);
        size_bytes += cursor_number(&c, 4);
    }
    out->end.time_ns = max_u64(least_ns, until_ns);
    return cursor_close(&c);
}

static bool moves_on(const struct keeper *k, const struct plan *plan)
{
    return plan->count || plan->end.time_ns > folder_window(k->folder)->start.time_ns;
}

static int fold(struct keeper *k, struct recorder *r, const struct plan *plan, struct heapwire_error *err)
{
    k->allocators.count = 0;
    for (size_t i = 0; i < r->allocators.count; i++) TRY(array_push(&k->allocators, err, r->allocators.items[i].row));
    struct fold_step step = {plan->blocks,   plan->count,         plan->end,          r->sites.items,
                             r->sites.count, k->allocators.items, k->allocators.count};
    TRY(folder_fold(k->folder, &step, err));
    recorder_drop_far_frees(r, plan->end.position);
    return folder_purge(k->folder, err);
}

/* Only whole blocks are folded, and a quiet title can take hours to fill one. */
static int seal_if_older(struct recorder *r, uint64_t now_ns, uint64_t age_ns, struct heapwire_error *err)
{
    if (r->block.record_count && r->block.first_ns + age_ns < now_ns) recorder_seal_block(r);
    return recorder_flush(r, err);
}

static int keep_to_time(struct keeper *k, struct recorder *r, struct keeper_facts facts, struct heapwire_error *err)
{
    uint64_t step_ns = k->keep.duration_ns / STEPS_PER_WINDOW;
    TRY(seal_if_older(r, facts.now_ns, step_ns, err));
    if (facts.now_ns <= k->keep.duration_ns) return 0;
    struct wish wish = {facts.now_ns - k->keep.duration_ns, facts.held_position, UINT64_MAX, UINT64_MAX, false};
    /* Where the title has slowed down, far more is due than has come in. That is spread over several commits. */
    for (int i = 0; i < 4; i++) {
        struct plan plan;
        TRY(make_plan(k, r, wish, &plan, err));
        if (plan.count < FOLD_MAX_BLOCKS && plan.end.time_ns <= folder_window(k->folder)->start.time_ns + step_ns)
            break;
        TRY(fold(k, r, &plan, err));
    }
    return 0;
}

/* The end adds the survivors, and a row for each stack that has one. */
static uint64_t target_bytes(const struct keeper *k, const struct recorder *r, uint64_t model_bytes)
{
    enum { MODEL_BYTES_PER_BLOCK = 40, BYTES_PER_SURVIVOR = 6, BYTES_PER_STACK = 100 };
    uint64_t size_bytes = k->keep.size_bytes, live_count = model_bytes / MODEL_BYTES_PER_BLOCK;
    uint64_t end_bytes = live_count * BYTES_PER_SURVIVOR + min_u64(live_count, r->sites.count) * BYTES_PER_STACK;
    /* It passes through the log, which can take only so much of it beside the file. */
    uint64_t room_bytes = min_u64(size_bytes / 8, MOST_ROOM_BYTES) + end_bytes;
    room_bytes += end_bytes - min_u64(end_bytes, size_bytes / LOGS_PER_SIZE);
    return size_bytes - min_u64(room_bytes, size_bytes);
}

/* Some detail stays even when the rest alone is over the size. This gives about how many records can go before that. */
static int count_spare_records(struct keeper *k, const struct recorder *r, uint64_t *out, struct heapwire_error *err)
{
    enum { SIZE_PER_LEAST_RECORD = 64, RECORDS_PER_ROW = 8 };
    const struct window *w = folder_window(k->folder);
    uint64_t row_count;
    TRY(window_count_rows(k->store, w->start.time_ns, &row_count, err));
    uint64_t count = recorder_now(r, 0).position - w->start.position + row_count * RECORDS_PER_ROW;
    *out = count - min_u64(count, k->keep.size_bytes / SIZE_PER_LEAST_RECORD);
    return 0;
}

static int keep_to_size(struct keeper *k, struct recorder *r, struct keeper_facts facts, struct heapwire_error *err)
{
    const struct window *w = folder_window(k->folder);
    uint64_t most_bytes = target_bytes(k, r, facts.model_bytes);
    for (int i = 0; i < STEPS_PER_WINDOW; i++) {
        uint64_t file_bytes, free_bytes, spare_count;
        TRY(store_size(k->store, &file_bytes, err));
        TRY(store_free_bytes(k->store, &free_bytes, err));
        uint64_t used_bytes = file_bytes - min_u64(file_bytes, free_bytes + folder_pending_bytes(k->folder));
        if (used_bytes <= most_bytes) return 0;
        TRY(count_spare_records(k, r, &spare_count, err));
        if (!spare_count) return 0;

        uint64_t step_ns = (facts.now_ns - min_u64(w->start.time_ns, facts.now_ns)) / STEPS_PER_WINDOW;
        if (w->block_number == r->block_number || r->block_number - w->block_number < STEPS_PER_WINDOW)
            TRY(seal_if_older(r, facts.now_ns, step_ns, err));
        /* A step has a fixed cost, so it takes what will come in before the next commit too. */
        struct wish wish = {w->start.time_ns + 4 * step_ns, facts.held_position,
                            max_u64(used_bytes - most_bytes, k->commit_bytes), spare_count, true};
        struct plan plan;
        TRY(make_plan(k, r, wish, &plan, err));
        if (!moves_on(k, &plan)) return 0;
        TRY(fold(k, r, &plan, err));
    }
    return 0;
}

/* The file has grown past its need if a reader has held the window back, or the title was busier before. */
static int shrink(struct keeper *k, uint64_t most_bytes, struct heapwire_error *err)
{
    uint64_t file_bytes, free_bytes;
    TRY(store_size(k->store, &file_bytes, err));
    TRY(store_free_bytes(k->store, &free_bytes, err));
    if (!k->keep.size_bytes) most_bytes = 2 * (file_bytes - free_bytes) + MOST_ROOM_BYTES;
    most_bytes = max_u64(most_bytes, file_bytes - free_bytes + k->commit_bytes);
    return store_shrink(k->store, max_u64(most_bytes, file_bytes - min_u64(file_bytes, 2 * k->commit_bytes)), err);
}

int keeper_advance(struct keeper *k, struct recorder *r, struct keeper_facts facts, struct heapwire_error *err)
{
    if (!k) return 0;
    TRY(folder_purge(k->folder, err));
    TRY(k->keep.size_bytes ? keep_to_size(k, r, facts, err) : keep_to_time(k, r, facts, err));
    uint64_t room_bytes = min_u64(k->keep.size_bytes / 8, MOST_ROOM_BYTES);
    TRY(shrink(k, target_bytes(k, r, facts.model_bytes) + room_bytes, err));
    k->advanced_at_ns = facts.now_ns;
    k->advanced_at_bytes = store_written_bytes(k->store);
    return 0;
}
