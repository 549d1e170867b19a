/* How often the rule of `growth` is right on seeded series of known shape. TREND_SEEDS=N runs N of each, and prints
 * the rates. */
#include <math.h>
#include <stdio.h>

#include "server/query/growth/trends.h"
#include "tests/server/random.h"
#include "tests/suite.h"

enum { MAX_MOMENTS = 100000, SEEDS = 200 };

/* Sizes are in KiB, and places in fractions of the series. A size that is `varied` is drawn anew for each seed, from
 * a thousandth of it up to all of it, so that some seeds meet the size that is hardest to tell from the noise. */
struct shape {
    const char *name;
    size_t moment_count;
    double least_share, most_share; /* Of the seeds that may be called growers. */
    double noise, memory;           /* The working set's range, and the chance that it stays for another cycle. */
    double spike, walk;
    double leak, leak_from, leak_chance;
    double warm_up, warm_until, warm_time_constant;
    double step, step_at; /* At a random place if that is 0. */
    double tooth, period; /* In moments. A random one if that is 0. */
    bool varied;
};

#define FOUND .least_share = 0.99, .most_share = 1

static const struct shape shapes[] = {
    {"leak", 1000, FOUND, .noise = 100, .leak = 10},
    {"leak, 20 moments", 20, 0, 1, .noise = 100, .leak = 10},
    {"leak, 30 moments", 30, 0.3, 1, .noise = 100, .leak = 10},
    {"leak, 50 moments", 50, 0.95, 1, .noise = 100, .leak = 10},
    {"leak, 100 moments", 100, FOUND, .noise = 100, .leak = 10},
    {"small leak", 1000, FOUND, .noise = 100, .leak = 0.2},
    {"tiny leak, most moments", MAX_MOMENTS, FOUND, .noise = 100, .leak = 0.001},
    {"leak that starts late", 1000, FOUND, .noise = 100, .leak = 10, .leak_from = 0.7},
    {"leak in one cycle of ten", 1000, FOUND, .noise = 100, .leak = 100, .leak_chance = 0.1},
    {"leak beside slow noise", 1000, FOUND, .noise = 100, .memory = 0.98, .leak = 10},
    {"leak beside spikes", 1000, FOUND, .noise = 100, .spike = 5000, .leak = 10},
    {"leak after a warm-up", 1000, FOUND, .noise = 100, .leak = 10, .warm_up = 1e6, .warm_until = 0.6},
    {"leak and a step", 1000, FOUND, .noise = 100, .leak = 10, .step = 1e6, .step_at = 0.5},
    {"leak under a sawtooth", 1000, FOUND, .noise = 100, .leak = 10, .tooth = 2000, .period = 70},
    {"rare leak without noise", 1000, 0.95, 1, .leak = 10, .leak_chance = 0.01},

    {"noise", 1000, .noise = 100},
    {"noise, 10 moments", 10, 0, 0.02, .noise = 100},
    {"noise, 20 moments", 20, .noise = 100},
    {"noise, 50 moments", 50, .noise = 100},
    {"noise, most moments", MAX_MOMENTS, .noise = 100},
    {"spikes", 1000, .noise = 100, .spike = 5000},
    {"slow noise", 1000, 0, 0.01, .noise = 100, .memory = 0.98},
    {"random walk", 1000, 0, 0.03, .walk = 100},
    {"warm-up", 1000, .noise = 100, .warm_up = 1e4, .warm_until = 0.2, .varied = true},
    {"warm-up to the middle", 1000, 0, 0.01, .noise = 100, .warm_up = 1e4, .warm_until = 0.5, .varied = true},
    {"long warm-up", 1000, .noise = 100, .warm_up = 1e6, .warm_until = 0.6},
    {"long warm-up without noise", 1000, .warm_up = 1e4, .warm_until = 0.7, .varied = true},
    {"warm-up that tails off", 1000, 0, 0.01, .noise = 100, .warm_up = 1e5, .warm_time_constant = 0.1, .varied = true},
    {"warm-up that tails off without noise", 1000, .warm_up = 100, .warm_time_constant = 0.1, .varied = true},
    {"step", 1000, .noise = 100, .step = 1e4, .varied = true},
    {"step in the middle", 1000, .noise = 100, .step = 1e4, .step_at = 0.5, .varied = true},
    {"sawtooth", 1000, .noise = 100, .tooth = 1e4, .varied = true},
    {"sawtooth without noise", 1000, .tooth = 1e4},
};

static double uniform(uint64_t *state)
{
    return (double)(random_next(state) >> 11) / 0x1p53;
}

static bool is_grower(const struct shape *s, uint64_t seed)
{
    static struct change changes[MAX_MOMENTS];
    uint64_t state = mix_u64(seed), before = 0;
    double scale = s->varied ? pow(1000, -uniform(&state)) : 1, moment_count = (double)s->moment_count;
    double step_at = s->step_at ? s->step_at : uniform(&state), phase = uniform(&state);
    double period = s->period ? s->period : 2 * pow(moment_count / 4, uniform(&state));
    double working_set = s->noise * uniform(&state), kept = s->walk * moment_count;
    size_t count = 0;
    for (uint32_t moment = 0; moment < s->moment_count; moment++) {
        double place = moment / moment_count;
        if (uniform(&state) >= s->memory) working_set = s->noise * uniform(&state);
        if (place >= s->leak_from && (!s->leak_chance || uniform(&state) < s->leak_chance)) kept += s->leak;
        if (s->walk) kept += s->walk * (uniform(&state) - 0.5);
        double shaped = place >= step_at ? s->step : 0;
        if (s->warm_until) shaped += s->warm_up * fmin(1, place / s->warm_until);
        if (s->warm_time_constant) shaped += s->warm_up * (1 - exp(-place / s->warm_time_constant));
        if (s->tooth) shaped += s->tooth * fmod(phase + moment / period, 1);
        double spike = s->spike && uniform(&state) < 0.01 ? s->spike : 0;
        uint64_t bytes = (uint64_t)(1024 * (working_set + kept + spike + scale * shaped));
        if (bytes != before) changes[count++] = (struct change){.moment = moment, .bytes = bytes - before};
        before = bytes;
    }
    struct course course = {.changes = changes, .changes_end = changes + count};
    if (count) course_judge(&course, s->moment_count);
    return course.trend != TREND(NONE);
}

START_TEST(leaks_are_growers_and_other_shapes_are_not)
{
    const struct shape *s = &shapes[_i];
    const char *wanted = getenv("TREND_SEEDS");
    uint64_t seed_count = wanted ? strtoull(wanted, NULL, 10) : SEEDS, grower_count = 0;
    if (s->moment_count == MAX_MOMENTS) seed_count /= 100;
    for (uint64_t seed = 1; seed <= seed_count; seed++) grower_count += is_grower(s, seed);
    double share = (double)grower_count / (double)seed_count;
    if (wanted) printf("%-40s %8.3f%%\n", s->name, 100 * share);
    ck_assert_msg(wanted || (share >= s->least_share && share <= s->most_share), "%s: %.1f%% are growers", s->name,
                  100 * share);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("trends");
    TCase *cases = tcase_create("trends");
    tcase_add_loop_test(cases, leaks_are_growers_and_other_shapes_are_not, 0, COUNT_OF(shapes));
    suite_add_tcase(suite, cases);
    return suite;
}
