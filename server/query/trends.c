#include "server/query/trends.h"

#include "server/base/numbers.h"
#include "server/query/names.h"

static void judge(struct course *course, size_t moment_count)
{
    size_t late_start = (moment_count + 1) / 2;
    uint64_t bytes = 0, early_max_bytes = 0, late_min_bytes = UINT64_MAX;
    if (course->changes->moment > late_start) late_min_bytes = 0;
    for (const struct change *c = course->changes; c < course->changes_end; c++) {
        bool grows = bytes + c->bytes > bytes;
        bytes += c->bytes;
        if (c->moment == 0) course->first_bytes = bytes;
        course->growing_count += grows && c->moment > 0;
        course->has_shrunk |= !grows;
        if (c->moment < late_start) early_max_bytes = max_u64(early_max_bytes, bytes);
        if (c + 1 == course->changes_end || c[1].moment > late_start) late_min_bytes = min_u64(late_min_bytes, bytes);
    }
    course->last_bytes = bytes;
    if (moment_count >= LEAST_MOMENTS && course->growing_count == moment_count - 1)
        course->trend = TREND(STEADY);
    else if (course->growing_count >= 2 && (course->has_shrunk ? late_min_bytes : bytes) > early_max_bytes)
        course->trend = TREND(UNEVEN);
}

static int growers_first(const void *left, const void *right)
{
    const struct course *a = left, *b = right;
    if (a->trend != b->trend) return a->trend > b->trend ? -1 : 1;
    if (course_growth(a) != course_growth(b)) return course_growth(a) > course_growth(b) ? -1 : 1;
    if (a->last_bytes != b->last_bytes) return compare_u64(b->last_bytes, a->last_bytes);
    if (a->is_reserved != b->is_reserved) return a->is_reserved - b->is_reserved;
    return compare_u64(a->changes->site, b->changes->site);
}

static void rank(struct courses *courses)
{
    if (courses->count) qsort(courses->items, courses->count, sizeof *courses->items, growers_first);
}

int trends_of_stacks(struct query *q, const struct changes *changes, size_t moment_count, struct courses *out)
{
    for (size_t first = 0, end = 0; first < changes->count; first = end) {
        uint32_t site = changes->items[first].site;
        while (end < changes->count && changes->items[end].site == site) end++;
        struct course course = {.changes = &changes->items[first],
                                .changes_end = &changes->items[end],
                                .is_reserved = q->view->sites.items[site].allocator == ALLOCATOR_RESERVED};
        judge(&course, moment_count);
        TRY(array_push(out, q->err, course));
    }
    rank(out);
    return 0;
}

/* A stack that changes and is no grower. */
struct member {
    const struct course *course;
    struct frame_walk walk;
    uint32_t key; /* Its allocator at first, and then the place of the frame that the walk has come to. */
    bool is_taken;
};

#define NO_MORE_FRAMES UINT32_MAX

/* Members that share their innermost frames. */
struct bundle {
    size_t first, end;
    uint32_t frame_count;
    bool is_split;
};

struct grouping {
    struct query *q;
    size_t moment_count;
    ARRAY(struct member) members;
    ARRAY(struct bundle) waiting;
    struct change *sums;   /* Room for one per moment. */
    uint32_t *sum_numbers; /* By moment: its index in `sums` plus 1, or 0. */
};

static int by_key(const void *a, const void *b)
{
    return compare_u64(((const struct member *)a)->key, ((const struct member *)b)->key);
}

static int by_moment(const void *a, const void *b)
{
    return compare_u64(((const struct change *)a)->moment, ((const struct change *)b)->moment);
}

/* Queues a bundle for each key that several members have. */
static int split(struct grouping *g, struct bundle b)
{
    struct member *members = g->members.items;
    qsort(members + b.first, b.end - b.first, sizeof *members, by_key);
    for (size_t first = b.first, end = first; first < b.end; first = end) {
        while (end < b.end && members[end].key == members[first].key) end++;
        if (end - first > 1 && members[first].key != NO_MORE_FRAMES)
            TRY(array_push(&g->waiting, g->q->err, (struct bundle){first, end, b.frame_count, false}));
    }
    return 0;
}

/* Moves each member a frame outward, and returns whether they still agree. */
static bool step_outward(struct grouping *g, struct bundle b)
{
    bool agree = true;
    for (struct member *m = &g->members.items[b.first]; m < &g->members.items[b.end]; m++) {
        uint32_t frame;
        m->key = frame_walk_next(&m->walk, &frame) ? m->walk.names->frames.items[frame].place : NO_MORE_FRAMES;
        agree &= m->key != NO_MORE_FRAMES && m->key == g->members.items[b.first].key;
    }
    return agree;
}

static bool joins(const struct member *m, bool only_shrunk)
{
    return !m->is_taken && (m->course->has_shrunk || !only_shrunk);
}

/* The result's changes last until the next call. */
static struct course add_up(struct grouping *g, struct bundle b, bool only_shrunk)
{
    struct course sum = {.frame_count = b.frame_count};
    uint32_t count = 0, site = 0;
    for (const struct member *m = &g->members.items[b.first]; m < &g->members.items[b.end]; m++) {
        if (!joins(m, only_shrunk)) continue;
        sum.stack_count++;
        sum.is_reserved = m->course->is_reserved;
        site = m->course->changes->site;
        for (const struct change *c = m->course->changes; c < m->course->changes_end; c++) {
            uint32_t *number = &g->sum_numbers[c->moment];
            if (!*number) g->sums[(*number = ++count) - 1] = (struct change){.moment = c->moment};
            g->sums[*number - 1].bytes += c->bytes;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        g->sum_numbers[g->sums[i].moment] = 0;
        g->sums[i].site = site;
        if (g->sums[i].bytes) g->sums[kept++] = g->sums[i];
    }
    qsort(g->sums, kept, sizeof *g->sums, by_moment);
    sum.changes = g->sums;
    sum.changes_end = g->sums + kept;
    if (kept && sum.stack_count > 1) judge(&sum, g->moment_count);
    return sum;
}

/* A stack that only ever rose may be a cache, so it takes steady growth to count it in. */
static int judge_bundle(struct grouping *g, struct bundle b, struct courses *out)
{
    struct course sum = add_up(g, b, false);
    bool only_shrunk = sum.trend != TREND(STEADY);
    if (only_shrunk) sum = add_up(g, b, true);
    if (sum.trend == TREND(NONE)) return 0;
    for (struct member *m = &g->members.items[b.first]; m < &g->members.items[b.end]; m++)
        m->is_taken |= joins(m, only_shrunk);
    struct change *copy;
    size_t count = (size_t)(sum.changes_end - sum.changes);
    TRY(arena_new(&g->q->arena, copy, count, g->q->err));
    sum.changes = memcpy(copy, sum.changes, count * sizeof *copy);
    sum.changes_end = copy + count;
    return array_push(out, g->q->err, sum);
}

/* A bundle is judged after those within it, so that a group shares as many frames as it can. */
static int find_groups(struct grouping *g, const struct courses *stacks, struct courses *out)
{
    struct query *q = g->q;
    TRY(view_need_names(q->view, q->err));
    for (const struct course *c = stacks->items; c < stacks->items + stacks->count; c++) {
        if (c->trend != TREND(NONE) || c->changes_end[-1].moment == 0) continue;
        struct site site = q->view->sites.items[c->changes->site];
        struct member member = {c, frame_walk_at(q->view->names, site.stack), site.allocator, false};
        TRY(array_push(&g->members, q->err, member));
    }
    if (!g->members.count) return 0;
    TRY(arena_new(&q->arena, g->sums, g->moment_count, q->err));
    TRY(arena_new(&q->arena, g->sum_numbers, g->moment_count, q->err));
    TRY(split(g, (struct bundle){.end = g->members.count}));
    while (g->waiting.count) {
        struct bundle b = g->waiting.items[--g->waiting.count];
        if (b.is_split) {
            TRY(query_progress(q, "grouping stacks", g->members.count - b.first, g->members.count));
            TRY(judge_bundle(g, b, out));
            continue;
        }
        while (step_outward(g, b)) b.frame_count++;
        b.is_split = true;
        if (b.frame_count) TRY(array_push(&g->waiting, q->err, b));
        b.frame_count++;
        TRY(split(g, b));
    }
    return 0;
}

int trends_of_groups(struct query *q, const struct courses *stacks, size_t moment_count, struct courses *out)
{
    struct grouping g = {.q = q, .moment_count = moment_count};
    int rc = stacks->count ? find_groups(&g, stacks, out) : 0;
    free(g.members.items);
    free(g.waiting.items);
    rank(out);
    return rc;
}
