#include "tests/server/support/sweep.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "tests/server/support/ask.h"
#include "tests/suite.h"

enum { MAX_PRINTED_FAULTS = 8 };

static const struct {
    const char *name;
    struct malloc_plan plan;
} rounds[] = {
    {"with no failure", {0}},
    {"outside SQLite", {.callers = CALLER_OTHER}},
    {"in SQLite", {.callers = CALLER_SQLITE}},
    {"and all after it", {.callers = CALLER_OTHER | CALLER_SQLITE, .is_sustained = true}},
};

struct sweep sweep_begin(const char *name, size_t first_round_trials, size_t later_round_trials)
{
    const char *wish = getenv("HEAPWIRE_SWEEP_TRIALS");
    size_t least = wish ? strtoull(wish, NULL, 10) : 0;
    return (struct sweep){.name = name,
                          .first_round_trials = max_u64(first_round_trials, least),
                          .later_round_trials = max_u64(later_round_trials, least),
                          .round = -1};
}

void sweep_require(struct sweep *s, bool holds, const char *fault)
{
    if (holds || s->fault_count++ >= MAX_PRINTED_FAULTS) return;
    fprintf(stderr, "%s: allocation %zu %s: %s\n", s->name, s->plan.failing, rounds[s->round].name, fault);
}

static bool advance_in_round(struct sweep *s)
{
    size_t count = (s->plan.callers & CALLER_SQLITE ? s->whole.sqlite_count : 0) +
                   (s->plan.callers & CALLER_OTHER ? s->whole.other_count : 0);
    s->plan.failing += count / (s->round == 1 ? s->first_round_trials : s->later_round_trials) + 1;
    return s->plan.failing <= count;
}

bool sweep_next(struct sweep *s)
{
    size_t leak_count = failing_malloc_take_leaks();
    if (s->round < 0) return ++s->round == 0;
    /* A library may keep what it allocates at its first use. */
    if (s->round == 0) s->whole = s->counts;
    sweep_require(s, s->round == 0 || !leak_count, "memory leaks");
    while (!advance_in_round(s)) {
        if (++s->round < (int)COUNT_OF(rounds)) {
            s->plan = rounds[s->round].plan;
            continue;
        }
        answer_release(s->expected);
        ck_assert_msg(!s->fault_count, "%s: %zu faults", s->name, s->fault_count);
        ck_assert_msg(s->error_count, "%s: no failed allocation had any effect", s->name);
        return false;
    }
    return true;
}

void sweep_start(struct sweep *s)
{
    failing_malloc_start(s->plan);
}

void sweep_stop(struct sweep *s)
{
    s->counts = failing_malloc_stop();
}

bool says_out_of_memory(const char *text)
{
    /* The second is libuv's wording. */
    return (strstr(text, "out of memory") || strstr(text, "not enough memory")) && !strstr(text, "damaged");
}

void sweep_judge(struct sweep *s, int rc, const struct heapwire_error *err, Heapwire__Response *answer)
{
    if (s->round == 0) {
        ck_assert_msg(rc == 0, "%s: %s", s->name, err->message);
        s->expected = answer;
        return;
    }
    s->error_count += rc < 0;
    if (rc < 0)
        sweep_require(s, s->counts.failed_count && rc == HEAPWIRE_EFAILED && says_out_of_memory(err->message),
                      err->message);
    else
        sweep_require(s, answers_agree(answer, s->expected), "the answer is wrong");
    answer_release(answer);
}
