/* Live bytes per stack at recurring moments, with the stacks that keep growing first. */

#include <string.h>

#include "proto/base/numbers.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/estimate/estimate.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/crew.h"
#include "server/query/engine/moments.h"
#include "server/query/growth/sampled_trend.h"

enum { MAX_MOMENTS = 100000, CYCLES_PER_ITEM = 64 };

static const char MARK_PREFIX[] = "mark:";

struct growth {
    struct query *q;
    ARRAY(struct moment) moments;
    struct changes changes;
    struct courses stacks, groups;
    struct replacement replacement;
    struct map replaced_by_site; /* Bytes. */
    /* Room for one per moment. */
    uint64_t *net_bytes;
    struct change *net_changes;
};

static int too_many_moments(struct query *q)
{
    return error_set(q->err, HEAPWIRE_ELIMIT, "that makes over %d moments: choose a shorter range, or a longer cycle",
                     MAX_MOMENTS);
}

static int add_moment(struct growth *g, struct moment moment)
{
    struct query *q = g->q;
    if (g->moments.count == MAX_MOMENTS) return too_many_moments(q);
    TRY(query_check_moment(q, moment));
    const struct moment *last = g->moments.count ? &g->moments.items[g->moments.count - 1] : &moment;
    if (moment.position < last->position || moment.next_id < last->next_id)
        return store_damaged(q->view->store, q->err, "its marks are out of order");
    return array_push(&g->moments, q->err, moment);
}

static int find_marks(struct growth *g, const char *every)
{
    struct query *q = g->q;
    const struct selection *s = &q->selection;
    const char *given = every + strlen(MARK_PREFIX);
    char *name = text_to_utf8(given, strlen(given));
    if (!name) return error_no_memory(q->err);
    bool is_used = false;
    struct cursor c = store_query(q->view->store, STMT_SELECT_MARK_USES, q->err, VALUES(value_text(name)));
    while (cursor_next(&c)) {
        struct moment use = cursor_moment(&c);
        is_used = true;
        if (!moment_is_before(use, s->from) && !moment_is_before(s->to, use)) c.rc = add_moment(g, use);
    }
    int rc = cursor_close(&c);
    free(name);
    if (rc < 0 || is_used) return rc;
    TRY(query_find_moment(q, every, &(struct moment){0}));
    return error_set(q->err, HEAPWIRE_EINVALID, "\"%.200s\" is one use of a mark: leave out the #N", every);
}

struct cycle {
    uint64_t from_ns, period_ns, count;
    struct moment *moments;
};

static int find_cycles(void *cycle, struct query *own, size_t worker, size_t item)
{
    (void)worker;
    const struct cycle *c = cycle;
    for (size_t i = item * CYCLES_PER_ITEM; i < min_u64((item + 1) * CYCLES_PER_ITEM, c->count); i++) {
        TRY(query_progress(own, "finding the moments", i, c->count));
        TRY(query_find_time(own, c->from_ns + (i + 1) * c->period_ns, &c->moments[i]));
    }
    return 0;
}

/* Nothing is live at the session's start, so that would make every stack grow once. */
static int find_times(struct growth *g, const char *every)
{
    struct query *q = g->q;
    const struct selection *s = &q->selection;
    uint64_t period_ns;
    if (units_parse_duration(every, &period_ns, q->err) < 0 || !period_ns)
        return error_set(q->err, HEAPWIRE_EINVALID, "\"%.200s\" is no cycle: give mark:NAME, or a time such as 10s",
                         every);
    uint64_t end_ns = min_u64(s->to.time_ns, q->view->session.duration_ns - 1);
    uint64_t count = (max_u64(end_ns, s->from.time_ns) - s->from.time_ns) / period_ns;
    if (count > MAX_MOMENTS) return too_many_moments(q);
    if (s->from.time_ns && s->from.time_ns <= end_ns) TRY(add_moment(g, s->from));
    struct cycle cycle = {s->from.time_ns, period_ns, count, NULL};
    TRY(arena_new(&q->arena, cycle.moments, count, q->err));
    /* Those that are folded can be refused, and the first of them is to say why. */
    for (; cycle.count && cycle.from_ns + period_ns <= q->view->facts.window.start.time_ns; cycle.count--) {
        TRY(query_find_time(q, cycle.from_ns += period_ns, cycle.moments));
        TRY(add_moment(g, *cycle.moments));
    }
    TRY(crew_run(q, (cycle.count + CYCLES_PER_ITEM - 1) / CYCLES_PER_ITEM, find_cycles, &cycle));
    for (size_t i = 0; i < cycle.count; i++) TRY(add_moment(g, cycle.moments[i]));
    return 0;
}

/* Judges a course by what is left of its changes without the replacement. It keeps its own for the answer. */
static void judge_net(struct growth *g, struct course *course, uint64_t replaced_bytes)
{
    size_t moment_count = g->moments.count, count = 0;
    memset(g->net_bytes, 0, moment_count * sizeof *g->net_bytes);
    for (const struct change *c = course->changes; c < course->changes_end; c++) g->net_bytes[c->moment] = c->bytes;
    replacement_take_out(&g->replacement, course->changes->site, replaced_bytes, g->net_bytes);
    for (uint32_t moment = 0; moment < moment_count; moment++)
        if (g->net_bytes[moment])
            g->net_changes[count++] = (struct change){.moment = moment, .bytes = g->net_bytes[moment]};
    struct course net = {.changes = g->net_changes, .changes_end = g->net_changes + count};
    course_judge(&net, moment_count);
    course->trend = net.trend;
    course->growing_count = net.growing_count;
}

/* Takes what only replaced older blocks out of each stack's growth. Those that are then no growers go to `settled`, and
 * so into no group. */
static int discount_replacement(struct growth *g, struct courses *settled)
{
    struct query *q = g->q;
    TRY(replacement_match(&g->replacement, q, g->moments.items, g->moments.count));
    TRY(arena_new(&q->arena, g->net_bytes, g->moments.count, q->err));
    TRY(arena_new(&q->arena, g->net_changes, g->moments.count, q->err));
    size_t kept = 0, cache_count = 0;
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < g->stacks.count; i++) {
        struct course course = g->stacks.items[i];
        bool seemed_to_grow = course.trend != TREND(NONE);
        uint64_t rise_bytes =
            course_growth(&course) > 0 && !course.interval_bytes ? (uint64_t)course_growth(&course) : 0;
        uint64_t replaced_bytes = rise_bytes ? replacement_bytes(&g->replacement, course.changes->site, rise_bytes) : 0;
        if (replaced_bytes) {
            TRY(query_progress(q, "taking out what replaced older blocks", i, g->stacks.count));
            TRY(map_put(&g->replaced_by_site, course.changes->site, replaced_bytes, q->err));
            course.first_bytes += replaced_bytes;
            course.trend = TREND(NONE);
            course.growing_count = 0;
            if (replaced_bytes < rise_bytes) judge_net(g, &course, replaced_bytes);
        }
        if (!replaced_bytes || course.trend != TREND(NONE)) {
            g->stacks.items[kept++] = course;
            continue;
        }
        cache_count += seemed_to_grow;
        total_bytes += seemed_to_grow ? replaced_bytes : 0;
        TRY(array_push(settled, q->err, course));
    }
    g->stacks.count = kept;
    if (!cache_count) return 0;
    char size[UNITS_TEXT_BYTES];
    return view_warn(q->view, q->err,
                     "%zu %s by %s while as many older blocks of the same sizes were freed; that looks like a cache, "
                     "and so %s not counted as growing, but only a capture from the start can be sure",
                     cache_count, cache_count == 1 ? "stack rose" : "stacks rose", units_format_size(size, total_bytes),
                     cache_count == 1 ? "it is" : "they are");
}

static int find_trends(struct growth *g, bool with_groups)
{
    struct query *q = g->q;
    size_t moment_count = g->moments.count;
    bool is_late = q->view->facts.began_late;
    TRY(history_of_stacks(q, g->moments.items, moment_count, &g->changes, is_late ? &g->replacement : NULL));
    TRY(trends_of_stacks(q, &g->changes, moment_count, &g->stacks));
    if (is_late && q->view->session.sample_bytes && q->selection.allocators[ALLOCATOR_HEAP])
        TRY(view_warn(q->view, q->err,
                      "a sample has no frees of the blocks from before the capture, so a cache in the heap seems to "
                      "grow until it has replaced those"));
    struct courses settled = {0};
    int rc = is_late ? discount_replacement(g, &settled) : 0;
    if (rc == 0 && with_groups) rc = trends_of_groups(q, &g->stacks, moment_count, &g->groups);
    for (size_t i = 0; i < settled.count && rc == 0; i++) rc = array_push(&g->stacks, q->err, settled.items[i]);
    free(settled.items);
    if (g->replaced_by_site.count) trends_rank(&g->stacks);
    return rc;
}

static int add_errors(struct answer *a, const struct course *course, Heapwire__Growth *out)
{
    size_t moment_count = out->n_live_bytes_error = a->moment_count;
    TRY(arena_new(&a->arena, out->live_bytes_error, moment_count, a->q->err));
    a->page_bytes += moment_count * sizeof *out->live_bytes_error;
    const struct change *next = course->changes;
    for (uint64_t moment = 0, variance = 0; moment < moment_count; moment++) {
        if (next < course->changes_end && next->moment == moment) variance += next++->variance;
        out->live_bytes_error[moment] = noise_error(noise_of_bytes(course->interval_bytes, variance));
    }
    out->growth_per_cycle_error = sampled_trend_error(course, moment_count) / max_u64(moment_count - 1, 1) + 1;
    return 0;
}

static int send_course(struct answer *a, const struct growth *g, const struct course *course)
{
    size_t moment_count = a->moment_count;
    struct view *v = a->q->view;
    struct site site = v->sites.items[course->changes->site];
    struct allocator *allocator = &v->allocators.items[site.allocator];
    Heapwire__Growth *out;
    TRY(answer_prepare_stack(a, site.stack));
    TRY(answer_add(a, growth, out, moment_count * sizeof *out->live_bytes + strlen(allocator->name)));
    TRY(answer_take_stack(a, &out->stack, &out->n_stack));
    if (course->stack_count) out->n_stack = min_u64(out->n_stack, course->frame_count);
    out->stack_count = course->stack_count;
    out->allocator = allocator->text;
    out->allocator_name = answer_allocator_name(allocator);
    out->trend = course->trend;
    if (!course->stack_count) out->replaced_bytes = map_get(&g->replaced_by_site, course->changes->site);
    out->growing_cycle_count = course->growing_count;
    out->growth_per_cycle = moment_count > 1 ? course_growth(course) / (int64_t)(moment_count - 1) : 0;
    TRY(arena_new(&a->arena, out->live_bytes, moment_count, a->q->err));
    out->n_live_bytes = moment_count;
    for (const struct change *c = course->changes; c < course->changes_end; c++) out->live_bytes[c->moment] = c->bytes;
    for (size_t i = 1; i < moment_count; i++) out->live_bytes[i] += out->live_bytes[i - 1];
    return course->interval_bytes ? add_errors(a, course, out) : 0;
}

static int send_courses(struct answer *a, const struct growth *g, const struct courses *courses, uint64_t limit)
{
    size_t count = limit ? min_u64(limit, courses->count) : courses->count;
    a->status.truncated |= count < courses->count;
    for (size_t i = 0; i < count; i++) TRY(send_course(a, g, &courses->items[i]));
    return 0;
}

static int answer_with(struct answer *a, struct growth *g, const Heapwire__GrowthQuery *options)
{
    struct query *q = a->q;
    bool is_mark = strncasecmp(options->every, MARK_PREFIX, strlen(MARK_PREFIX)) == 0;
    TRY(is_mark ? find_marks(g, options->every) : find_times(g, options->every));
    size_t moment_count = g->moments.count;
    if (moment_count < LEAST_MOMENTS)
        TRY(view_warn(q->view, q->err, "it takes %d moments to see steady growth, and the range has %zu", LEAST_MOMENTS,
                      moment_count));
    TRY(find_trends(g, options->groups));

    TRY(arena_new(&q->arena, a->moments, moment_count, q->err));
    for (; a->moment_count < moment_count; a->moment_count++)
        a->moments[a->moment_count] = g->moments.items[a->moment_count].time_ns;
    a->status.total_count = g->stacks.count;
    TRY(send_courses(a, g, &g->stacks, options->limit));
    return send_courses(a, g, &g->groups, options->limit);
}

int answer_growth(struct answer *a, const Heapwire__Request *request)
{
    const Heapwire__GrowthQuery *options = request->growth;
    if (a->q->selection.needs_scan && !a->q->selection.reach.is_alone)
        return error_set(a->q->err, HEAPWIRE_EINVALID,
                         "growth can be narrowed only by time, allocator, filter and tag, and to what is lost or kept");
    struct growth g = {.q = a->q};
    int rc = answer_with(a, &g, options);
    free(g.moments.items);
    free(g.changes.items);
    free(g.stacks.items);
    free(g.groups.items);
    replacement_free(&g.replacement);
    map_free(&g.replaced_by_site);
    return rc;
}
