/* Random sessions, in blocks of several lengths and in each state, answer as a naive model of lists does.
 *
 * A folded session may refuse instead, but not what folding is to keep, and it must then answer from the time that it
 * names. An answer and the model are each written out as lines of text, which must be the same. */
#include <inttypes.h>
#include <stdio.h>

#include "server/sessions/route/live_view.h"
#include "tests/server/query/random_session.h"
#include "tests/server/support/ask.h"
#include "tests/server/support/fixture.h"

#define U "%" PRIu64

enum { SEEDS = 2, FOLDED_SEEDS = 24, QUESTIONS = 20, ANY = -1 };

static const uint32_t block_lengths[] = {1, 2, 7, 64, 0};

enum filter { NO_FILTER, BY_TEXT, BY_TAG, BY_SIZE, BY_THREAD, BY_LIFETIME, BY_FREED_TIME, FILTERS };

static const char *const filter_texts[FILTERS] = {"",
                                                  "selection.filter=LOAD_l",
                                                  "selection.tags=a",
                                                  "selection.size_bytes.min=9; selection.size_bytes.max=60",
                                                  "selection.threads=loader",
                                                  "selection.lifetime_ns.min=2; selection.lifetime_ns.max=300",
                                                  "selection.freed_from_time=mark:m#2"};

static struct question {
    struct view *view;
    char selection[256], line[512];
    uint64_t from_ns, to_ns, at_ns;
    int allocator;
    enum filter filter;
    const char *state;
    bool keeps_marks;    /* Folding has had room for the history at each. */
    bool is_by_marks;    /* The range lies between marks or ends, and the horizon is the end. */
    uint64_t refusal_ns; /* Of the last question, or 0 if it was answered. */
} q;

static uint64_t pick_time(char text[32])
{
    unsigned kind = pick(6), mark = pick(m.mark_count), game_frame = pick(m.game_frame_count);
    uint64_t time_ns = kind == 0   ? m.marks_ns[mark]
                       : kind == 1 ? m.game_frames_ns[game_frame]
                       : kind == 2 ? pick(2) * m.end_ns
                                   : m.script.events[pick(EVENTS)].time_ns + pick(2);
    snprintf(text, 32, U "ns", time_ns);
    if (kind == 0) snprintf(text, 32, "mark:m#%u", mark + 1);
    if (kind == 1) snprintf(text, 32, "frame:%u", game_frame);
    return time_ns;
}

static void spell_selection(const char *from, const char *to, const char *at)
{
    snprintf(q.selection, sizeof q.selection,
             "selection.from_time=%s; selection.to_time=%s; selection.at_time=%s; %s; %s%s", from, to, at,
             filter_texts[q.filter],
             q.allocator == ANY ? "" : "selection.allocators=", q.allocator == ANY ? "" : allocator_names[q.allocator]);
}

static bool is_mark_or_end(const char *text, uint64_t time_ns)
{
    return *text == 'm' || time_ns == 0 || time_ns == m.end_ns;
}

static void pick_selection(void)
{
    char texts[2][32], at[32] = "end";
    uint64_t times_ns[] = {pick_time(texts[0]), pick_time(texts[1])};
    bool swaps = times_ns[0] > times_ns[1];
    q.at_ns = pick(2) ? pick_time(at) : m.end_ns;
    q.to_ns = min_u64(times_ns[!swaps], q.at_ns);
    q.from_ns = min_u64(times_ns[swaps], q.to_ns);
    q.allocator = pick(3) ? ANY : (int)pick(ALLOCATORS);
    q.filter = pick(2) ? NO_FILTER : pick(FILTERS);
    q.is_by_marks = *at == 'e' && is_mark_or_end(texts[0], times_ns[0]) && is_mark_or_end(texts[1], times_ns[1]);
    spell_selection(texts[swaps], texts[!swaps], at);
}

static bool counts_under(int allocator, int whole)
{
    return whole == ANY || allocator == whole || (whole == 0 && allocator < HEAPS);
}

static bool passes(const struct call *c)
{
    const struct scripted *e = &c->event;
    if (!counts_under(c->allocator, q.allocator)) return false;
    switch (q.filter) {
    case BY_TEXT: return e->stack % 2;
    case BY_TAG: return *script_tag_paths[e->tag] == 'a';
    case BY_SIZE: return e->size >= 9 && e->size <= 60;
    case BY_THREAD: return e->thread == 2;
    case BY_LIFETIME:
        return !left_bytes(c, q.at_ns) && last_free_ns(c) >= e->time_ns + 2 && last_free_ns(c) <= e->time_ns + 300;
    case BY_FREED_TIME: return !left_bytes(c, q.at_ns) && last_free_ns(c) >= m.marks_ns[1];
    default: return true;
    }
}

static bool is_between(const struct call *c, uint64_t from_ns, uint64_t to_ns)
{
    return c->event.time_ns >= from_ns && c->event.time_ns < to_ns;
}

/* A row with a stack has only its allocator's own allocations. */
static struct totals add_up(int allocator, int stack, uint64_t from_ns, uint64_t to_ns)
{
    struct totals t = {0};
    EACH_ALLOCATION(a)
    {
        bool fits = stack == ANY ? counts_under(a->allocator, allocator)
                                 : a->allocator == allocator && (int)a->event.stack == stack;
        if (!fits || !is_between(a, from_ns, to_ns) || !passes(a)) continue;
        t.count++;
        t.bytes += a->event.size;
        t.unfreed_count += left_bytes(a, q.at_ns) > 0;
        t.unfreed_bytes += left_bytes(a, q.at_ns);
    }
    return t;
}

static struct lines {
    char text[2 * EVENTS][160];
    size_t count;
} expected, got;

#define SAY(lines, ...) snprintf((lines).text[(lines).count++], sizeof *(lines).text, __VA_ARGS__)

static void say_totals(struct lines *to, const char *allocator, int stack, struct totals t)
{
    SAY(*to, "%s %d: " U " " U " " U " " U, allocator, stack, t.count, t.bytes, t.unfreed_count, t.unfreed_bytes);
}

static struct totals totals_of(const Heapwire__Totals *t)
{
    return (struct totals){t->allocation_count + t->free_count,
                           t->allocated_bytes + t->freed_bytes,
                           t->unfreed_count,
                           t->unfreed_bytes,
                           {0}};
}

static int stack_of(const Heapwire__Response *r, uint32_t innermost)
{
    return (int)strtol(r->frames[innermost]->name, NULL, 16) - SCRIPT_FIRST_CODE;
}

static bool is_in_window(void)
{
    return q.from_ns >= q.view->session.window_from_ns;
}

static bool has_totals(void)
{
    return is_in_window() || (q.keeps_marks && q.is_by_marks && q.filter <= BY_TAG);
}

/* Gives NULL if the session refuses. */
static Heapwire__Response *ask(const char *query, bool must_answer)
{
    expected.count = got.count = 0;
    snprintf(q.line, sizeof q.line, "%s; %s", query, q.selection);
    if (must_answer || !q.view->session.window_from_ns) return ask_view(q.view, q.line);
    struct heapwire_error err;
    Heapwire__Response *r;
    if (try_view(q.view, request_of(q.line), &r, &err) == 0) return r;
    answer_release(r);
    q.refusal_ns = refusal_time_ns(q.line, &err);
    return NULL;
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(a, b);
}

enum order { IN_ORDER, IN_ANY_ORDER };

static void compare(Heapwire__Response *r, enum order order)
{
    answer_release(r);
    if (order == IN_ANY_ORDER) {
        qsort(expected.text, expected.count, sizeof *expected.text, compare_lines);
        qsort(got.text, got.count, sizeof *got.text, compare_lines);
    }
    SAY(expected, "the end");
    SAY(got, "the end");
    for (size_t i = 0; i < expected.count; i++)
        if (strcmp(expected.text[i], got.text[i]) != 0)
            ck_abort_msg("%s session, %s\nexpected: %s\n     got: %s", q.state, q.line, expected.text[i], got.text[i]);
}

static void check_unfreed(void)
{
    Heapwire__Response *r = ask("unfreed", has_totals());
    if (!r) return;
    SAY(expected, "from " U " to " U, q.from_ns, q.to_ns);
    SAY(got, "from " U " to " U, r->status->from_ns, r->status->to_ns);
    for (int a = 0; a < ALLOCATORS; a++) {
        for (int stack = ANY; counts_under(a, q.allocator) && stack < SCRIPT_STACKS; stack++) {
            struct totals t = add_up(a, stack, q.from_ns, q.to_ns);
            if (stack == ANY || t.unfreed_bytes) say_totals(&expected, allocator_names[a], stack, t);
        }
    }
    for (size_t i = 0; i < r->n_allocators; i++)
        say_totals(&got, r->allocators[i]->allocator, ANY, totals_of(r->allocators[i]->totals));
    for (size_t i = 0; i < r->n_stacks; i++)
        say_totals(&got, r->stacks[i]->allocator, stack_of(r, r->stacks[i]->stack[0]), totals_of(r->stacks[i]->totals));
    compare(r, IN_ANY_ORDER);
}

static struct totals add_up_frees(int allocator, int stack)
{
    struct totals t = {0};
    EACH_FREE(f)
    {
        bool fits = stack == ANY ? counts_under(f->allocator, allocator)
                                 : f->allocator == allocator && (int)f->event.stack == stack;
        if (!fits || !is_between(f, q.from_ns, q.to_ns) || !passes(f)) continue;
        t.count++;
        t.bytes += f->event.size;
    }
    return t;
}

static void check_either_tree(bool of_frees)
{
    Heapwire__Response *r =
        ask(of_frees ? "tree.invert=1; tree.depth=1; tree.frees=1" : "tree.invert=1; tree.depth=1", has_totals());
    if (!r) return;
    for (int a = 0; a < ALLOCATORS; a++) {
        for (int stack = ANY; stack < SCRIPT_STACKS; stack++) {
            struct totals t = of_frees ? add_up_frees(a, stack) : add_up(a, stack, q.from_ns, q.to_ns);
            if (t.count) say_totals(&expected, allocator_names[a], stack, t);
        }
    }
    for (size_t i = 0; i < r->n_nodes; i++) {
        const Heapwire__TreeNode *n = r->nodes[i];
        bool is_frame = n->kind == HEAPWIRE__TREE_NODE__KIND__KIND_FRAME;
        say_totals(&got, (is_frame ? r->nodes[n->parent] : n)->allocator, is_frame ? stack_of(r, n->frame) : ANY,
                   totals_of(n->totals));
    }
    compare(r, IN_ANY_ORDER);
}

static void check_tree(void)
{
    check_either_tree(false);
}

static void check_tree_of_frees(void)
{
    check_either_tree(true);
}

/* Follows the usage through the script, and calls each bucket's highest value its own. */
static void expect_counters(int allocator, uint64_t bucket_count, uint64_t bucket_ns)
{
    const struct call *a = m.allocations, *f = m.frees;
    uint64_t live_bytes = 0, peak_bytes = 0, peak_ns = q.from_ns;
    const struct scripted *e = m.script.events;
    for (uint64_t edge = 0; edge <= bucket_count; edge++) {
        uint64_t end_ns = min_u64(q.from_ns + edge * bucket_ns, q.to_ns), usage = live_bytes, free_count = 0;
        for (; e < m.script.events + EVENTS && e->time_ns < end_ns; e++) {
            if (e->kind == EVENT(MARK) || e->kind == EVENT(FRAME)) continue;
            bool is_free = e->kind & 1;
            const struct call *c = is_free ? f++ : a++;
            if (!counts_under(c->allocator, allocator) || !passes(&m.allocations[c->id - 1])) continue;
            live_bytes += is_free ? 0 - e->size : e->size;
            free_count += is_free;
            usage = max_u64(usage, live_bytes);
            if (edge && live_bytes > peak_bytes) peak_ns = e->time_ns;
            peak_bytes = edge ? max_u64(peak_bytes, live_bytes) : live_bytes;
        }
        if (!edge) continue;
        struct totals t = add_up(allocator, ANY, q.from_ns + (edge - 1) * bucket_ns, end_ns);
        SAY(expected, U " " U " " U " " U " " U, t.count, free_count, usage, t.unfreed_count, t.unfreed_bytes);
    }
    SAY(expected, "%s peaks with " U " at " U, allocator_names[allocator], peak_bytes, peak_ns);
}

static void check_counters(void)
{
    char query[64];
    uint64_t bucket_count = 1 + pick(9), span_ns = max_u64(q.to_ns - q.from_ns, 1);
    snprintf(query, sizeof query, "counters.bucket_count=" U, bucket_count);
    Heapwire__Response *r = ask(query, is_in_window());
    if (!r) return;
    uint64_t bucket_ns = (span_ns + bucket_count - 1) / bucket_count;
    /* Before the window the buckets may be fewer and longer. */
    if (!is_in_window()) {
        ck_assert_uint_ge(r->status->bucket_ns, bucket_ns);
        bucket_ns = r->status->bucket_ns;
        bucket_count = (span_ns + bucket_ns - 1) / bucket_ns;
    }
    for (int a = 0; a < ALLOCATORS; a++)
        if (counts_under(a, q.allocator)) expect_counters(a, bucket_count, bucket_ns);
    for (size_t i = 0; i < r->n_counters; i++) {
        const Heapwire__Counters *c = r->counters[i];
        for (size_t k = 0; k < c->n_memory_usage; k++)
            SAY(got, U " " U " " U " " U " " U, c->allocation_count[k], c->free_count[k], c->memory_usage[k],
                c->unfreed_count[k], c->unfreed_bytes[k]);
        SAY(got, "%s peaks with " U " at " U, c->allocator, c->peak_bytes, c->peak_ns);
    }
    compare(r, IN_ORDER);
}

#define ROW_FORMAT U " %s at " U " by %u: " U "+" U ", " U " left, stack %d, tag %s"

static void expect_row(const struct call *a)
{
    const struct scripted *e = &a->event;
    SAY(expected, ROW_FORMAT, (uint64_t)a->id, allocator_names[a->allocator], e->time_ns, e->thread, e->address,
        e->size, left_bytes(a, q.at_ns), (int)e->stack, script_tag_paths[e->tag]);
}

static void say_rows(const Heapwire__Response *r)
{
    for (size_t i = 0; i < r->n_allocations; i++) {
        const Heapwire__Allocation *a = r->allocations[i];
        SAY(got, ROW_FORMAT, a->id, a->allocator, a->time_ns, a->thread, a->address, a->size, a->unfreed_bytes,
            stack_of(r, a->stack[0]), a->tag);
    }
}

static int by_key(const void *left, const void *right)
{
    return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void check_allocations(void)
{
    unsigned by_size = pick(2), descending = pick(2), unfreed_only = pick(2), offset = pick(3) * pick(20),
             limit = pick(30);
    char query[240];
    snprintf(query, sizeof query,
             "allocations.stacks=1; allocations.count=1; allocations.sort=%s; allocations.descending=%u; "
             "allocations.unfreed_only=%u; allocations.offset=%u; allocations.limit=%u",
             by_size ? "SORT_SIZE" : "SORT_TIME", descending, unfreed_only, offset, limit);
    Heapwire__Response *r = ask(query, is_in_window() || (unfreed_only && q.is_by_marks));
    if (!r) return;
    uint64_t keys[EVENTS]; /* What is sorted by, above the id. */
    size_t count = 0;
    EACH_ALLOCATION(a)
    {
        uint64_t key = by_size ? a->event.size : a->id;
        if (is_between(a, q.from_ns, q.to_ns) && passes(a) && (!unfreed_only || left_bytes(a, q.at_ns)))
            keys[count++] = (descending ? ~key : key) << 32 | a->id;
    }
    qsort(keys, count, sizeof *keys, by_key);
    size_t end = limit ? min_u64(count, offset + limit) : count;
    for (size_t i = offset; i < end; i++) expect_row(&m.allocations[(uint32_t)keys[i] - 1]);
    SAY(expected, "of %zu, truncated %d", count, end < count);
    say_rows(r);
    SAY(got, "of " U ", truncated %d", r->status->total_count, r->status->truncated);
    compare(r, IN_ORDER);
}

static void check_show(void)
{
    const struct call *a = &m.allocations[pick(m.allocation_count)];
    if (a->event.time_ns >= q.at_ns) return;
    char query[64];
    snprintf(query, sizeof query, "show.allocation_id=%zu", a->id);
    Heapwire__Response *r = ask(query, is_in_window() && left_bytes(a, m.end_ns));
    if (!r) return;
    expect_row(a);
    EACH_FREE(f)
    {
        const struct scripted *e = &f->event;
        if (f->id == a->id && e->time_ns < q.at_ns)
            SAY(expected, U " by %u: " U "+" U ", stack %u", e->time_ns, e->thread, e->address, e->size, e->stack);
    }
    say_rows(r);
    for (size_t i = 0; i < r->n_frees; i++) {
        const Heapwire__Free *f = r->frees[i];
        SAY(got, U " by %u: " U "+" U ", stack %d", f->time_ns, f->thread, f->address, f->size,
            stack_of(r, f->stack[0]));
    }
    compare(r, IN_ORDER);
}

static void check_game_frames(void)
{
    Heapwire__Response *r = ask("frames", is_in_window());
    if (!r) return;
    for (size_t i = 0; i < m.game_frame_count; i++) {
        uint64_t start_ns = m.game_frames_ns[i];
        uint64_t end_ns = min_u64(i + 1 < m.game_frame_count ? m.game_frames_ns[i + 1] : UINT64_MAX, q.at_ns);
        if (start_ns < q.from_ns || start_ns >= q.to_ns) continue;
        SAY(expected, "frame %zu at " U " for " U, i, start_ns, end_ns - start_ns);
        for (int a = 0; a < ALLOCATORS; a++) {
            struct totals t = add_up(a, ANY, start_ns, end_ns);
            if (t.count && counts_under(a, q.allocator)) say_totals(&expected, allocator_names[a], ANY, t);
        }
    }
    for (size_t i = 0; i < r->n_frame_totals; i++) {
        const Heapwire__FrameTotals *f = r->frame_totals[i];
        SAY(got, "frame " U " at " U " for " U, f->frame, f->time_ns, f->duration_ns);
        for (size_t k = 0; k < f->n_allocators; k++)
            say_totals(&got, f->allocators[k]->allocator, ANY, totals_of(f->allocators[k]->totals));
    }
    compare(r, IN_ORDER);
}

static void check_growth(void)
{
    Heapwire__Response *r = ask("growth.every=mark:m", has_totals());
    if (!r) return;
    for (size_t i = 0; i < m.mark_count; i++) {
        uint64_t time_ns = m.marks_ns[i], bytes[ALLOCATORS][SCRIPT_STACKS] = {0};
        if (time_ns < q.from_ns || time_ns > q.to_ns) continue;
        EACH_ALLOCATION(a) bytes[a->allocator][a->event.stack] += passes(a) ? left_bytes(a, time_ns) : 0;
        for (int a = 0; a < ALLOCATORS; a++)
            for (int stack = 0; stack < SCRIPT_STACKS; stack++)
                if (bytes[a][stack]) SAY(expected, U " %s %d: " U, time_ns, allocator_names[a], stack, bytes[a][stack]);
    }
    for (size_t i = 0; i < r->n_growth; i++) {
        const Heapwire__Growth *g = r->growth[i];
        for (size_t k = 0; k < r->n_moments; k++)
            if (g->live_bytes[k])
                SAY(got, U " %s %d: " U, r->moments[k], g->allocator, stack_of(r, g->stack[0]), g->live_bytes[k]);
    }
    compare(r, IN_ANY_ORDER);
}

/* Each query gives one text a row. */
static void compare_sql(Heapwire__Response *r, enum order order)
{
    for (size_t i = 0; i < r->n_sql_rows; i++) SAY(got, "%s", r->sql_rows[i]->values[0]->text);
    compare(r, order);
}

static void check_sql_allocations(void)
{
    char query[240];
    unsigned unfreed_only = pick(2);
    snprintf(query, sizeof query,
             "sql.text=SELECT printf('%%d %%s %%d %%d %%d %%s', id, allocator, size, unfreed_bytes, freed_ns, tag) "
             "FROM allocations WHERE time_ns >= " U " AND time_ns < " U " AND unfreed_bytes >= %u ORDER BY id DESC",
             q.from_ns, q.to_ns, unfreed_only);
    Heapwire__Response *r = ask(query, is_in_window() || unfreed_only);
    if (!r) return;
    for (size_t i = m.allocation_count; i-- > 0;) {
        const struct call *a = &m.allocations[i];
        uint64_t left = left_bytes(a, m.end_ns);
        if (is_between(a, q.from_ns, q.to_ns) && left >= unfreed_only)
            SAY(expected, "%zu %s " U " " U " " U " %s", a->id,
                allocator_names[a->allocator < HEAPS ? 0 : a->allocator], a->event.size, left,
                left ? 0 : last_free_ns(a), script_tag_paths[a->event.tag]);
    }
    compare_sql(r, IN_ORDER);
}

/* By their own times, or through a join that looks up the frees of one allocation after another. */
static void check_sql_frees(void)
{
    bool by_allocation = pick(2);
    char query[240];
    snprintf(query, sizeof query,
             "sql.text=SELECT printf('%%d %%d %%d %%d %%d', allocation_id, f.time_ns, f.thread, f.address, f.size) "
             "FROM %s BETWEEN " U " AND " U,
             by_allocation ? "allocations a CROSS JOIN frees f ON allocation_id = id WHERE a.time_ns"
                           : "frees f WHERE time_ns",
             q.from_ns, q.to_ns);
    Heapwire__Response *r = ask(query, is_in_window());
    if (!r) return;
    EACH_FREE(f)
    {
        const struct scripted *e = &f->event;
        if (is_between(by_allocation ? &m.allocations[f->id - 1] : f, q.from_ns, q.to_ns + 1))
            SAY(expected, "%zu " U " %u " U " " U, f->id, e->time_ns, e->thread, e->address, e->size);
    }
    compare_sql(r, by_allocation ? IN_ANY_ORDER : IN_ORDER);
}

/* After a refusal, it asks again with each time moved up to the one that was named. */
static void check(void (*question)(void))
{
    q.refusal_ns = 0;
    question();
    if (!q.refusal_ns) return;
    ck_assert_uint_eq(q.refusal_ns, q.view->session.window_from_ns);
    const struct question asked = q;
    uint64_t *times_ns[] = {&q.from_ns, &q.to_ns, &q.at_ns};
    char texts[3][32];
    for (size_t i = 0; i < 3; i++) snprintf(texts[i], 32, U "ns", *times_ns[i] = max_u64(*times_ns[i], q.refusal_ns));
    spell_selection(texts[0], texts[1], texts[2]);
    q.is_by_marks = false;
    question();
    q = asked;
}

static void examine(struct view *v, const char *state, uint32_t block_length)
{
    size_t record_count = m.allocation_count + m.free_count;
    bool is_folded = v->session.window_from_ns;
    if (!is_folded)
        ck_assert_uint_eq(v->facts.block_count, block_length ? (record_count + block_length - 1) / block_length : 1);
    q = (struct question){.view = v, .state = state, .keeps_marks = !v->facts.window.keep.size_bytes};
    for (int i = 0; i < QUESTIONS; i++) {
        pick_selection();
        check(check_unfreed);
        check(check_tree);
        check(check_counters);
        check(check_allocations);
        check(check_show);
        check(check_game_frames);
        if (q.filter <= BY_THREAD) check(check_tree_of_frees);
        if (q.filter <= BY_TAG) check(check_growth);
        if (i == 0 || (is_folded && i < 4)) check(check_sql_allocations);
        if (i >= 1 && i <= 3) check(check_sql_frees);
    }
    if (!is_folded && m.has_few_sites && block_length == 1) ck_assert_uint_ge(v->indexes.checkpoints.count, 2);
    view_close(v);
}

START_TEST(a_random_session_answers_as_the_model_does)
{
    struct heapwire_error err;
    struct view *v;
    uint32_t block_length = block_lengths[_i / SEEDS];
    make_session(_i % SEEDS);
    m.random += (uint64_t)_i << 24; /* The same session, and other questions. */

    /* Each view on the way stores a block and chunks that are not full, and are written again later. */
    struct capture *c = fixture_record((struct recording){.id = 1, .block_records = block_length});
    for (size_t sent = 0, count; sent < EVENTS; sent += count) {
        count = min_u64(1 + pick(150), EVENTS - sent);
        MUST(script_send_events(fixture_sink(c), m.script.events + sent, count, &err));
        MUST(live_view_open(c, VIEW_WITH_PLAIN_TABLES, NULL, NULL, &v, &err));
        if (sent + count < EVENTS) view_close(v);
    }
    examine(v, "live", block_length);
    fixture_finish(c);
    MUST(view_open(fixture_path(1), &v, &err));
    ck_assert(v->session.complete);
    examine(v, "finished", block_length);

    fixture_abandon(fixture_record((struct recording){.id = 2, .script = &m.script, .block_records = block_length}));
    MUST(view_open(fixture_path(2), &v, &err));
    MUST(view_abandon(v, &err));
    ck_assert(!v->facts.summarized);
    examine(v, "abandoned", block_length);
    MUST(finish_file(fixture_path(2), STORE_WRITE, END_COLLECTOR_CRASHED, (struct symbol_dirs){0}, &err));
    MUST(view_open(fixture_path(2), &v, &err));
    ck_assert(v->facts.summarized && !v->session.complete);
    examine(v, "recovered", block_length);
}
END_TEST

/* Sends the events from `first` up to `end` a few at a time, so that the window moves on in many steps. */
static void send_and_fold(struct capture *c, size_t first, size_t end)
{
    struct heapwire_error err;
    for (size_t count; first < end; first += count) {
        count = min_u64(1 + pick(30), end - first);
        MUST(script_send_events(fixture_sink(c), m.script.events + first, count, &err));
        MUST(capture_tick(c, &err));
    }
}

static struct view *open_folded(unsigned id)
{
    struct heapwire_error err;
    struct view *v;
    MUST(view_open(fixture_path(id), &v, &err));
    MUST(view_abandon(v, &err));
    ck_assert_uint_gt(view_window_position(v), 0);
    return v;
}

START_TEST(a_folded_session_answers_as_the_model_does_or_names_a_time_from_which_it_does)
{
    struct heapwire_error err;
    struct view *v;
    make_session((uint64_t)_i);
    uint32_t block_length = block_lengths[pick(COUNT_OF(block_lengths) - (_i % 3 == 0))];
    struct recording r = {.id = 1, .block_records = block_length};
    /* The sizes are far below what a user may give, so the history has room for only some of the marks. */
    r.keep =
        _i % 3 ? (struct keep){.duration_ns = 1 + pick(m.end_ns / 2)} : (struct keep){.size_bytes = 2048 + pick(12000)};

    struct capture *c = fixture_record(r);
    send_and_fold(c, 0, EVENTS);
    MUST(live_view_open(c, VIEW_WITH_PLAIN_TABLES, NULL, NULL, &v, &err));
    /* A view stays whole, though the session folds all that it shows. */
    MUST(capture_apply(c, HEARTBEAT(10 * m.end_ns), &err));
    MUST(script_send_events(
        fixture_sink(c),
        &(struct scripted){.kind = EVENT(MARK), .mark = "later", .thread = 1, .time_ns = 10 * m.end_ns}, 1, &err));
    MUST(capture_tick(c, &err));
    examine(v, "live", block_length);
    fixture_finish(c);

    r.id = 2;
    send_and_fold(c = fixture_record(r), 0, EVENTS);
    fixture_finish(c);
    v = open_folded(2);
    ck_assert(v->session.complete);
    if (r.keep.duration_ns) ck_assert_uint_le(v->session.window_from_ns, m.end_ns - r.keep.duration_ns);
    examine(v, "finished", block_length);

    r.id = 3;
    send_and_fold(c = fixture_record(r), 0, EVENTS);
    fixture_abandon(c);
    examine(open_folded(3), "abandoned", block_length);
    MUST(finish_file(fixture_path(3), STORE_WRITE, END_COLLECTOR_CRASHED, (struct symbol_dirs){0}, &err));
    examine(open_folded(3), "recovered", block_length);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("queries against a model");
    tcase_add_loop_test(fixture_add_case(suite, "random"), a_random_session_answers_as_the_model_does, 0,
                        SEEDS * COUNT_OF(block_lengths));
    tcase_add_loop_test(fixture_add_case(suite, "folded"),
                        a_folded_session_answers_as_the_model_does_or_names_a_time_from_which_it_does, 0, FOLDED_SEEDS);
    return suite;
}
