#include "tests/server/support/made_up_snapshots.h"

#include "server/query/engine/unfreed.h"
#include "server/sessions/route/live_view.h"
#include "server/store/verdict.h"
#include "tests/server/support/fixture.h"

enum { MAX_BLOCKS = 2 * SCRIPT_MAX_EVENTS };

struct heap {
    const struct view *view;
    struct live_part by_id[MAX_BLOCKS];
    struct moment end;
};

static void note_block(void *heap, const struct live_part *part)
{
    struct heap *h = heap;
    ck_assert_uint_lt(part->id, MAX_BLOCKS);
    if (h->view->sites.items[part->site].allocator == ALLOCATOR_HEAP) h->by_id[part->id] = *part;
}

/* It closes the view. */
static void read_heap(struct view *v, struct heap *out)
{
    struct heapwire_error err;
    struct query q = {.view = v, .err = &err};
    MUST(query_select(&q, NULL));
    *out = (struct heap){.view = q.view, .end = q.view->blocks.end};
    MUST(unfreed_visit(&q, 1, out->end.next_id, note_block, out));
    view_close(q.view);
    query_free(&q);
}

static void add_verdicts(struct store *s, const struct heap *h, uint64_t number)
{
    struct heapwire_error err;
    struct chunk_writer w = {.chunk.position = number};
    struct codec codec = {0};
    for (uint64_t id = 1, count = 0; id < MAX_BLOCKS; id++) {
        const struct live_part *block = &h->by_id[id];
        if (!block->id) continue;
        uint64_t state = count == 1 ? VERDICT_LOST_DIRECTLY : count == 2 ? VERDICT_LOST_INDIRECTLY : VERDICT_KEPT;
        uint64_t holding_id = count <= 3 && state == VERDICT_KEPT ? w.chunk.low_id : w.chunk.high_id;
        uint64_t holder = count == 0 ? holder_of_root(1) : count == 1 ? 0 : holder_of_block(id, holding_id);
        MUST(chunk_writer_add(&w, LIST_VERDICTS, (uint64_t[]){id, block->site, block->bytes, state, holder, 0}, &err));
        if (!count++) w.chunk.low_id = id;
        w.chunk.high_id = id;
    }
    ck_assert_uint_gt(w.chunk.row_count, 3);
    MUST(chunk_writer_finish(&w, LIST_VERDICTS, s, &codec, &err));
    chunk_writer_free(&w);
    codec_free(&codec);
}

static void add_snapshot(struct store *s, const struct heap *h, uint64_t number)
{
    struct heapwire_error err;
    struct value n = value_number(number), zero = value_number(0), one = value_number(1), page = value_number(4096);
    MUST(store_run(s, STMT_INSERT_SNAPSHOT, &err,
                   VALUES(n, value_number(h->end.time_ns), value_number(h->end.position), value_number(h->end.next_id),
                          one, value_text("title"), one, value_text("leaks may be missed"))));
    MUST(store_run(s, STMT_INSERT_SNAPSHOT_TOTALS, &err, VALUES(n, zero, zero, zero, zero, zero, zero, zero)));
    MUST(store_run(s, STMT_INSERT_SNAPSHOT_ROOT, &err,
                   VALUES(n, one, value_text("global"), value_text("g_list"), one, page, zero)));
    MUST(store_run(
        s, STMT_INSERT_SNAPSHOT_REGION, &err,
        VALUES(n, page, page, value_text("rw-"), value_text("virtual"), value_text(""), one, page, one, zero, zero)));
    add_verdicts(s, h, number);
}

void made_up_snapshots_add(const char *path)
{
    struct heapwire_error err;
    static struct heap heap;
    struct view *v;
    MUST(view_open(path, &v, &err));
    read_heap(v, &heap);
    struct store *s;
    MUST(store_open(path, STORE_WRITE, &s, &err));
    MUST(store_begin(s, &err));
    for (uint64_t number = 1; number <= 2; number++) add_snapshot(s, &heap, number);
    MUST(store_run(
        s, STMT_INSERT_FAILED_SNAPSHOT, &err,
        VALUES(value_number(1), value_number(1), value_text("command"), value_text("a thread did not stop"))));
    MUST(store_commit(s, false, &err));
    store_release(s);
}

void made_up_snapshots_take(struct capture *c)
{
    struct heapwire_error err;
    static struct heap heap;
    struct view *v;
    MUST(live_view_open(c, VIEW_CONTENTS, NULL, NULL, &v, &err));
    uint64_t number = v->snapshots.count + 1;
    read_heap(v, &heap);
    add_snapshot(capture_store(c), &heap, number);
}
