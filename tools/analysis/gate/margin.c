#include "tools/analysis/gate/margin.h"

#include "proto/base/numbers.h"
#include "tools/analysis/base/format.h"

static uint64_t allowance(const struct limit *limit, uint64_t baseline)
{
    if (!limit->is_share) return limit->value;
    unsigned __int128 share = (unsigned __int128)baseline * limit->value / 100 / LIMIT_PARTS_PER_PERCENT;
    return share > UINT64_MAX ? UINT64_MAX : (uint64_t)share;
}

/* What was sampled was really allocated, so one sample is enough to break a limit of 0. */
static bool exceeds(uint64_t value, uint64_t doubt, uint64_t allowed)
{
    return value > add_capped(allowed, allowed ? doubt : 0);
}

bool margin_frame_is_over(uint64_t value, struct noise noise, uint64_t allowed, uint64_t game_frame_count)
{
    if (value <= allowed) return false;
    return exceeds(value, noise_threshold((struct noise){0}, noise, (double)game_frame_count), allowed);
}

struct margin margin_of(const struct limit *limit, const struct figure *f)
{
    struct noise before = f->noise[COMPARE_BEFORE], after = f->noise[COMPARE_AFTER];
    uint64_t value = f->of[COMPARE_AFTER];
    struct margin m = {.allowed = allowance(limit, f->of[COMPARE_BEFORE])};
    uint64_t most = add_capped(f->of[COMPARE_BEFORE], m.allowed);
    m.error = noise_difference_error(before, after);

    /* A share of the baseline is as uncertain as that is. */
    double factor = limit->is_share ? 1 + (double)limit->value / 100 / LIMIT_PARTS_PER_PERCENT : 1;
    before.variance *= factor * factor;
    uint64_t highest = add_capped(value, noise_difference_error(before, after));
    if (limit->measure >= MEASURE_GAME_FRAME_ALLOCATIONS) {
        highest = f->highest_possible;
        m.is_over = f->over_count;
    } else if (limit->of_growth) {
        /* No growth at all is both the usual limit and the usual truth, so chance has to break it more rarely. */
        m.is_over = value > add_capped(most, noise_threshold(before, after, 1));
    } else {
        m.is_over = exceeds(value, m.error, most);
    }
    m.is_within = highest <= most;
    m.room = m.is_within ? most - highest : 0;
    /* No sample can prove that nothing grew, so to ask for that would fail every run that equals its baseline. */
    if (limit->of_growth && !m.is_over && !m.is_within) {
        m.is_within = true;
        m.hidden_growth = highest - f->of[COMPARE_BEFORE];
    }
    return m;
}

char *margin_reason(const struct limit *limit, const struct figure *f, struct margin m)
{
    format_fn *format = limit->measure == MEASURE_GAME_FRAME_ALLOCATIONS ? format_count : format_size;
    return memory_format("the heap was sampled, and ~%s with an error of %s may be on either side of the limit of %s: "
                         "leave more room, or record with a smaller --sample or none",
                         format(f->of[COMPARE_AFTER]).text, format(m.error).text, format(m.allowed).text);
}
