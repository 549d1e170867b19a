/* history.c: writes LIST_HISTORY, and keeps it within its budget by merging the chunks of anchors that it gives up. */
#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/ingest/fold/internal.h"

enum {
    ANCHOR_BYTES = 200, /* What an anchor takes beside its blob. */
    MAX_ANCHORS = 16384,
    FEW_STEPS = 8,
    LEAST_MERGED_ROWS = 1 << 16,
};

int history_load(struct folder *f)
{
    struct chunk_directory chunks = {0};
    int rc = folded_directory_load(&chunks, LIST_HISTORY, f->store, f->err);
    for (size_t i = 0; i < chunks.count && rc == 0; i++) {
        struct sized_chunk one = {.chunk = chunks.items[i], .is_anchor = true};
        rc = store_select_number(f->store, STMT_SELECT_CHUNK_BYTES, &one.size_bytes, f->err,
                                 VALUES(value_number(one.chunk.id)));
        if (rc == 0) rc = array_push(&f->history.chunks, f->err, one);
    }
    free(chunks.items);
    return rc;
}

static int add_row(void *folder, uint32_t site, const struct history_row *row)
{
    struct history *h = &((struct folder *)folder)->history;
    h->touched.items[site / 64] |= (uint64_t)1 << site % 64;
    tally_add(&h->figures.items[site], row->figures);
    if (h->variances.count) tally_add(&h->variances.items[site], row->variance);
    return 0;
}

/* Moves a stored chunk into the sums. */
static int take_up(struct folder *f, const struct chunk *chunk)
{
    TRY(history_rows_read(chunk, f->step->site_count, &f->reader, f->store, add_row, f, f->err));
    return removal_add_chunk(f, LIST_HISTORY, chunk);
}

/* Moves the sums into a new chunk. Its id is 0 if they were empty. */
static int save_sums(struct folder *f, struct chunk end, struct sized_chunk *out)
{
    struct history *h = &f->history;
    f->writer.chunk = (struct chunk){.low_id = end.low_id, .high_id = end.high_id, .position = end.position};
    for (size_t word = 0; word < h->touched.count; word++) {
        for (uint64_t *bits = &h->touched.items[word]; *bits; *bits &= *bits - 1) {
            uint32_t site = (uint32_t)(word * 64 + bits_lowest(*bits));
            struct history_row row = {.figures = h->figures.items[site]};
            h->figures.items[site] = (struct tally){0};
            if (h->variances.count) {
                row.variance = h->variances.items[site];
                h->variances.items[site] = (struct tally){0};
            }
            TRY(history_rows_add(&f->writer, site, &row, f->err));
        }
    }
    TRY(folder_save_chunk(f, LIST_HISTORY, &out->chunk));
    out->size_bytes = f->codec.blob.count;
    return 0;
}

int history_reopen(struct folder *f)
{
    struct history *h = &f->history;
    h->added_rows = 0;
    return h->chunks.count ? take_up(f, &h->chunks.items[--h->chunks.count].chunk) : 0;
}

int history_close(struct folder *f, uint64_t position, uint64_t step_ns, uint64_t rank)
{
    struct sized_chunk made = {.is_anchor = true};
    TRY(save_sums(f, (struct chunk){.low_id = step_ns, .high_id = rank, .position = position}, &made));
    f->history.added_rows += made.chunk.row_count;
    return made.chunk.id ? array_push(&f->history.chunks, f->err, made) : 0;
}

bool history_ends_at(const struct folder *f, uint64_t position)
{
    const struct history *h = &f->history;
    size_t at;
    SEARCH(at, h->chunks.count, h->chunks.items[at].chunk.position < position);
    return at < h->chunks.count && h->chunks.items[at].chunk.position == position && h->chunks.items[at].is_anchor;
}

/* The anchors that could be given up, by what holds them, and all that remain. */
struct census {
    uint64_t step_count, step_bytes, mark_count, mark_bytes, count, bytes;
};

static struct census choose_anchors(struct folder *f)
{
    struct census n = {0};
    uint64_t later_peaks = 0;
    for (size_t i = f->history.chunks.count; i-- > 0;) {
        struct sized_chunk *one = &f->history.chunks.items[i];
        uint64_t rank = one->chunk.high_id & RANK_MASK, peaks = one->chunk.high_id & ~(uint64_t)RANK_MASK;
        bool is_fixed = i + 1 == f->history.chunks.count || rank == RANK_OF_SNAPSHOT || (peaks & ~later_peaks) ||
                        anchors_has_peak_at(f, one->chunk.position);
        bool by_mark = rank && rank >= f->window.least_rank, by_step = one->chunk.low_id >= f->window.history_step_ns;
        later_peaks |= peaks;
        one->is_anchor = is_fixed || by_mark || by_step;
        if (!one->is_anchor) continue;
        uint64_t size_bytes = one->size_bytes + ANCHOR_BYTES;
        n.count++;
        n.bytes += size_bytes;
        if (is_fixed) continue;
        ++*(by_mark ? &n.mark_count : &n.step_count);
        *(by_mark ? &n.mark_bytes : &n.step_bytes) += size_bytes;
    }
    return n;
}

/* Marks are what the user has asked for, so the steps give way first, down to a few. */
static void give_up_anchors(struct folder *f)
{
    struct window *w = &f->window;
    for (;;) {
        struct census n = choose_anchors(f);
        if (n.bytes <= folder_history_budget(f) && n.count <= MAX_ANCHORS) return;
        if (n.step_count > FEW_STEPS || (n.step_count && !n.mark_count && w->history_step_ns < INT64_MAX))
            w->history_step_ns = step_after(w->history_step_ns);
        else if (n.mark_count)
            w->least_rank++;
        else
            return;
    }
}

/* The work follows what the last step added, so a new least rank takes effect over several steps. Only a cut,
 * which holds up no title, does it all at once. */
int history_thin(struct folder *f)
{
    struct history *h = &f->history;
    give_up_anchors(f);
    uint64_t row_count = 0, most_rows = f->source == f->store ? 4 * h->added_rows + LEAST_MERGED_ROWS : UINT64_MAX;
    size_t count = 0;
    bool is_merging = false;
    for (size_t i = 0; i < h->chunks.count; i++) {
        struct sized_chunk one = h->chunks.items[i];
        bool passes_on = !one.is_anchor && row_count < most_rows;
        if (passes_on || is_merging) {
            row_count += one.chunk.row_count;
            TRY(take_up(f, &one.chunk));
            if (!passes_on) TRY(save_sums(f, one.chunk, &one));
        }
        is_merging = passes_on;
        if (!passes_on) h->chunks.items[count++] = one;
    }
    h->chunks.count = count;
    return 0;
}
