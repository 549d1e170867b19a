#include "server/query/growth/trends.h"

#include "proto/base/numbers.h"
#include "proto/wire/varint.h"
#include "server/query/growth/sampled_trend.h"

/* The moments are divided into parts of one length, so that the rules cost the same however many there are. Where there
 * are few, some parts are empty. */
enum { PARTS = 32, HALF = PARTS / 2, QUARTER = PARTS / 4, EIGHTH = PARTS / 8 };

struct part {
    uint64_t min_bytes, max_bytes;
    double count, sum, sum_of_squares; /* Of the live bytes less the last ones, which keeps the squares small. */
};

static void part_add(struct part *to, struct part more)
{
    if (!more.count) return;
    to->min_bytes = to->count ? min_u64(to->min_bytes, more.min_bytes) : more.min_bytes;
    to->max_bytes = max_u64(to->max_bytes, more.max_bytes);
    to->count += more.count;
    to->sum += more.sum;
    to->sum_of_squares += more.sum_of_squares;
}

static struct part join(const struct part *parts, size_t first, size_t end)
{
    struct part joined = {0};
    for (size_t i = first; i < end; i++) part_add(&joined, parts[i]);
    return joined;
}

static double mean(struct part part)
{
    return part.sum / part.count;
}

static void divide_into_parts(const struct course *course, size_t moment_count, struct part parts[PARTS])
{
    const struct change *next = course->changes;
    uint64_t bytes = 0;
    for (size_t i = 0, moment = 0; i < PARTS; i++) {
        for (size_t end = ((i + 1) * moment_count + PARTS - 1) / PARTS; moment < end;) {
            if (next < course->changes_end && next->moment == moment) bytes += next++->bytes;
            size_t held_until = next < course->changes_end ? min_u64(next->moment, end) : end;
            double count = (double)(held_until - moment), value = (double)(int64_t)(bytes - course->last_bytes);
            part_add(&parts[i], (struct part){bytes, bytes, count, count * value, count * value * value});
            moment = held_until;
        }
    }
}

/* For bytes that never fell. An array that doubles waits at most twice as long as it did before. */
static bool has_levelled_off(const struct course *course, size_t moment_count, const struct part *parts)
{
    uint64_t longest_wait = 0, last_wait = moment_count - 1 - course->changes_end[-1].moment;
    for (const struct change *c = course->changes + 1; c < course->changes_end; c++)
        longest_wait = max_u64(longest_wait, c->moment - c[-1].moment);
    if (last_wait >= moment_count / 4 && last_wait > 4 * longest_wait) return true;

    /* A cache that is all but full still takes in a block now and then, so the last rise is left out. */
    uint64_t bytes = course->first_bytes, allowed_bytes = UINT64_MAX;
    uint64_t before_last_bytes = course->last_bytes - course->changes_end[-1].bytes;
    for (size_t end = QUARTER; end <= PARTS; end += QUARTER) {
        uint64_t reached_bytes = join(parts, 0, end).max_bytes;
        if (end == PARTS) reached_bytes = max_u64(bytes, before_last_bytes);
        uint64_t added_bytes = reached_bytes - bytes;
        if (added_bytes > allowed_bytes) return false;
        bytes += added_bytes;
        allowed_bytes = added_bytes / 4;
    }
    return true;
}

/* Growth that is larger than any noise, which shows in a few moments. */
static bool leaves_its_range(const struct course *course, size_t moment_count, const struct part *parts)
{
    uint64_t early_max_bytes = join(parts, 0, HALF).max_bytes;
    if (!course->has_shrunk)
        return course->last_bytes > early_max_bytes && !has_levelled_off(course, moment_count, parts);
    /* One step in the middle passes the first test alone. */
    struct part ending = {course->last_bytes, course->last_bytes, 1, 0, 0};
    part_add(&ending, join(parts, PARTS - EIGHTH, PARTS));
    return join(parts, HALF, PARTS).min_bytes > early_max_bytes &&
           ending.min_bytes > join(parts, 0, PARTS - QUARTER).max_bytes;
}

/* Growth under noise, in the last part_count parts: a t-test of the rises from each of eight batch means to the next.
 * Averaging takes out fast noise. Testing the rises, and not a fitted line, keeps one step or a slow wander from
 * passing for a trend. */
static bool drifts_upward(const struct part *parts, size_t part_count)
{
    enum { BATCHES = 8, RISES = BATCHES - 1, LEAST_T = 5 };
    size_t first = PARTS - part_count, width = part_count / BATCHES;
    double means[BATCHES];
    for (size_t i = 0; i < BATCHES; i++) {
        struct part batch = join(parts, first + i * width, first + (i + 1) * width);
        if (!batch.count) return false;
        means[i] = mean(batch);
    }
    double growth = means[RISES] - means[0], mean_rise = growth / RISES, rise_variance = 0;
    for (size_t i = 0; i < RISES; i++) {
        double deviation = means[i + 1] - means[i] - mean_rise;
        rise_variance += deviation * deviation / (RISES - 1);
    }
    if (growth <= 0 || mean_rise * mean_rise * RISES < LEAST_T * LEAST_T * rise_variance) return false;

    /* A warm-up slows down. */
    if (means[RISES] - means[RISES - 3] < (means[3] - means[0]) / 2) return false;

    /* A period close to a batch's length makes the means creep evenly, but by far less than the bytes vary. */
    struct part all = join(parts, first, PARTS);
    if (growth * growth < all.sum_of_squares / all.count - mean(all) * mean(all)) return false;

    /* The last tooth of a sawtooth ends no higher than those before it. A peak at start-up says nothing. */
    for (size_t i = EIGHTH; i < first; i += width) {
        struct part earlier = join(parts, i, i + width);
        if (earlier.count && means[RISES] - mean(earlier) < growth / 2) return false;
    }
    return true;
}

void course_judge(struct course *course, size_t moment_count)
{
    uint64_t bytes = 0;
    for (const struct change *c = course->changes; c < course->changes_end; c++) {
        bool grows = bytes + c->bytes > bytes;
        bytes += c->bytes;
        if (c->moment == 0) course->first_bytes = bytes;
        course->growing_count += grows && c->moment > 0;
        course->has_shrunk |= !grows;
    }
    course->last_bytes = bytes;
    if (course->growing_count < LEAST_MOMENTS - 1 || course->last_bytes <= course->first_bytes) return;
    if (course->interval_bytes && !sampled_trend_grows(course, moment_count)) return;
    if (course->interval_bytes || course->growing_count == moment_count - 1) {
        course->trend = course->growing_count == moment_count - 1 ? TREND(STEADY) : TREND(UNEVEN);
        return;
    }
    struct part parts[PARTS] = {0};
    divide_into_parts(course, moment_count, parts);
    /* The shorter spans find a leak that starts late, or that a warm-up dwarfs. */
    if (leaves_its_range(course, moment_count, parts) || drifts_upward(parts, PARTS) || drifts_upward(parts, HALF) ||
        drifts_upward(parts, QUARTER))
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

void trends_rank(struct courses *courses)
{
    if (courses->count) qsort(courses->items, courses->count, sizeof *courses->items, growers_first);
}

static uint32_t interval_of(const struct view *v, uint32_t site)
{
    return (uint32_t)view_interval(v, v->sites.items[site].allocator);
}

/* There are fewer groups than stacks. */
static uint32_t count_tests(const struct view *v, const struct changes *changes)
{
    uint32_t count = 0;
    for (size_t i = 0; v->session.sample_bytes && i < changes->count; i++)
        count += (!i || changes->items[i].site != changes->items[i - 1].site) && interval_of(v, changes->items[i].site);
    return 2 * count;
}

int trends_of_stacks(struct query *q, const struct changes *changes, size_t moment_count, struct courses *out)
{
    uint32_t test_count = count_tests(q->view, changes);
    for (size_t first = 0, end = 0; first < changes->count; first = end) {
        uint32_t site = changes->items[first].site;
        while (end < changes->count && changes->items[end].site == site) end++;
        struct course course = {.changes = &changes->items[first],
                                .changes_end = &changes->items[end],
                                .interval_bytes = interval_of(q->view, site),
                                .test_count = test_count,
                                .is_reserved = q->view->sites.items[site].allocator == ALLOCATOR_RESERVED};
        course_judge(&course, moment_count);
        TRY(array_push(out, q->err, course));
    }
    trends_rank(out);
    return 0;
}

/* A stack that changes and is no grower. */
struct member {
    const struct course *course;
    struct stack_walk walk;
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
    struct change *sums;      /* Room for one per moment. */
    struct change *by_moment; /* All 0 between two sums. */
    uint64_t *used_moments;   /* A bit for each of those that is in use. */
};

static int by_key(const void *a, const void *b)
{
    return compare_u64(((const struct member *)a)->key, ((const struct member *)b)->key);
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
        m->key = stack_walk_next(&m->walk, &frame) ? m->walk.names->frames.items[frame].place : NO_MORE_FRAMES;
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
    uint32_t site = 0;
    for (const struct member *m = &g->members.items[b.first]; m < &g->members.items[b.end]; m++) {
        if (!joins(m, only_shrunk)) continue;
        sum.stack_count++;
        sum.is_reserved = m->course->is_reserved;
        sum.interval_bytes = m->course->interval_bytes;
        sum.test_count = m->course->test_count;
        site = m->course->changes->site;
        for (const struct change *c = m->course->changes; c < m->course->changes_end; c++) {
            g->used_moments[c->moment / 64] |= (uint64_t)1 << c->moment % 64;
            g->by_moment[c->moment].bytes += c->bytes;
            g->by_moment[c->moment].variance += c->variance;
            g->by_moment[c->moment].lasting_variance += c->lasting_variance;
        }
    }
    size_t kept = 0;
    for (uint32_t word = 0; word <= g->moment_count / 64; word++) {
        for (uint64_t *bits = &g->used_moments[word]; *bits; *bits &= *bits - 1) {
            uint32_t moment = word * 64 + bits_lowest(*bits);
            struct change *c = &g->by_moment[moment];
            if (c->bytes || c->variance)
                g->sums[kept++] = (struct change){site, moment, c->bytes, c->variance, c->lasting_variance};
            *c = (struct change){0};
        }
    }
    sum.changes = g->sums;
    sum.changes_end = g->sums + kept;
    if (kept && sum.stack_count > 1) course_judge(&sum, g->moment_count);
    return sum;
}

/* A stack that only ever rose may be a cache, so it takes steady growth to count it in. In a sample it may as well
 * be a leak of which few blocks were seen. */
static int judge_bundle(struct grouping *g, struct bundle b, struct courses *out)
{
    struct course sum = add_up(g, b, false);
    bool only_shrunk = sum.trend != TREND(STEADY) && !sum.interval_bytes;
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
    for (const struct course *c = stacks->items; c < array_end(stacks); c++) {
        if (c->trend != TREND(NONE) || c->changes_end[-1].moment == 0) continue;
        struct site site = q->view->sites.items[c->changes->site];
        struct member member = {c, stack_walk_at(q->view->names, site.stack), site.allocator, false};
        TRY(array_push(&g->members, q->err, member));
    }
    if (!g->members.count) return 0;
    TRY(arena_new(&q->arena, g->sums, g->moment_count, q->err));
    TRY(arena_new(&q->arena, g->by_moment, g->moment_count, q->err));
    TRY(arena_new(&q->arena, g->used_moments, g->moment_count / 64 + 1, q->err));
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
    trends_rank(out);
    return rc;
}
