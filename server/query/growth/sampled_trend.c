#include "server/query/growth/sampled_trend.h"

#include "proto/base/numbers.h"
#include "proto/estimate/estimate.h"

/* A course at one moment. */
struct point {
    uint64_t bytes, variance, lasting_variance;
};

/* From some moment to the last. A block that is live at both adds nothing to their difference, and so no noise. */
struct rise {
    int64_t bytes;
    struct noise gone, come;
};

/* `highest`, unless NULL, gets the latest of the highest points up to that moment. */
static struct point point_at(const struct course *course, size_t moment, struct point *highest)
{
    struct point p = {0};
    for (const struct change *c = course->changes; c < course->changes_end && c->moment <= moment; c++) {
        p = (struct point){p.bytes + c->bytes, p.variance + c->variance, p.lasting_variance + c->lasting_variance};
        if (highest && p.bytes >= highest->bytes) *highest = p;
    }
    return p;
}

static struct rise rise_between(const struct course *course, struct point from, struct point last)
{
    uint64_t shared = min_u64(from.lasting_variance, min_u64(from.variance, last.variance));
    return (struct rise){(int64_t)(last.bytes - from.bytes),
                         noise_of_bytes(course->interval_bytes, from.variance - shared),
                         noise_of_bytes(course->interval_bytes, last.variance - shared)};
}

/* The error without its allowance for blocks that no sample shows. */
static double scatter(struct rise r)
{
    return (double)noise_error((struct noise){.variance = r.gone.variance + r.come.variance});
}

static int64_t largest_step(const struct course *course)
{
    int64_t largest = 0;
    for (const struct change *c = course->changes; c < course->changes_end; c++)
        if (c->moment && (int64_t)c->bytes > largest) largest = (int64_t)c->bytes;
    return largest;
}

bool sampled_trend_grows(const struct course *course, size_t moment_count)
{
    size_t cycle_count = moment_count - 1;
    struct point last = point_at(course, cycle_count, NULL), early_top = {0};
    struct rise whole = rise_between(course, point_at(course, 0, NULL), last);
    if (whole.bytes <= 0 || (uint64_t)whole.bytes <= noise_threshold(whole.gone, whole.come, course->test_count))
        return false;

    /* A cache that has filled, or the next tooth of a sawtooth, ends about where the earlier half has been. */
    point_at(course, cycle_count / 2, &early_top);
    struct rise later = rise_between(course, early_top, last);
    if ((double)later.bytes <= scatter(later)) return false;

    /* One step or a warm-up in the later half does not keep half of its pace in the last quarter. */
    struct rise ending = rise_between(course, point_at(course, cycle_count * 3 / 4, NULL), last);
    if ((double)ending.bytes + scatter(ending) < (double)later.bytes / 4) return false;

    /* Nor is one step growth if it comes at the very end. */
    return (double)whole.bytes - (double)largest_step(course) > scatter(whole) / 2;
}

uint64_t sampled_trend_error(const struct course *course, size_t moment_count)
{
    struct rise whole = rise_between(course, point_at(course, 0, NULL), point_at(course, moment_count - 1, NULL));
    return noise_difference_error(whole.gone, whole.come);
}
