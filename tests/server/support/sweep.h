/* sweep.h: runs a scenario again and again, failing its first allocation, then its second, and so on.
 *
 *     for (struct sweep s = sweep_begin("what it does", SWEEP_EVERY, 50); sweep_next(&s);) {
 *         ...prepare...
 *         sweep_start(&s);
 *         int rc = work(&err);
 *         sweep_stop(&s);
 *         sweep_judge(&s, rc, &err, answer);
 *         ...release everything...
 *     }
 *
 * The first trial fails nothing, and gives the answer to expect. Three rounds follow: one allocation fails that is not
 * SQLite's; one of SQLite's fails; and memory stays short from some allocation on. With threads, the nth allocation is
 * not always the same one, but every trial has to pass whichever it is.
 *
 * SQLite allocates thousands of times to read a schema, so a round may take an even sample.
 * HEAPWIRE_SWEEP_TRIALS=N raises every round's number of trials to N. A large N tries all, and takes many minutes. */
#ifndef HEAPWIRE_TESTS_SERVER_SUPPORT_SWEEP_H
#define HEAPWIRE_TESTS_SERVER_SUPPORT_SWEEP_H

#include "heapwire.pb-c.h"
#include "proto/base/error.h"
#include "tests/server/support/failing_malloc.h"

enum { SWEEP_EVERY = 1 << 30 };

struct sweep {
    const char *name;
    size_t first_round_trials, later_round_trials; /* At most. */
    int round;                                     /* -1 before the first trial, and 0 in it. */
    struct malloc_plan plan;
    struct malloc_counts whole, counts; /* Of the first trial, and of this one. */
    size_t fault_count, error_count;
    Heapwire__Response *expected;
};

struct sweep sweep_begin(const char *name, size_t first_round_trials, size_t later_round_trials);

/* Looks for leaks of the trial before. After the last trial, it fails the test if any had a fault. */
bool sweep_next(struct sweep *s);

/* Check's assertions allocate, so none belongs between these. */
void sweep_start(struct sweep *s);
void sweep_stop(struct sweep *s);

/* A failure must say that memory ran out, and a success must have the first trial's answer. It releases the answer,
 * which may be NULL. */
void sweep_judge(struct sweep *s, int rc, const struct heapwire_error *err, Heapwire__Response *answer);

/* Notes a fault of this trial, unless `holds`. */
void sweep_require(struct sweep *s, bool holds, const char *fault);

bool says_out_of_memory(const char *text);

#endif
