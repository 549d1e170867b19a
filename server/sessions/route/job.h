/* job.h: one request while it is being answered, and the ways in which it may wait.
 * Threads: a job has a thread of its own. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_JOB_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_JOB_H

#include <stdbool.h>
#include <stdint.h>

#include "server/query/engine/sink.h"
#include "server/sessions/titles/registry.h"

struct job {
    struct registry *registry;
    bool forwarded;       /* It came from another collector, and goes to no third. */
    bool is_from_group;   /* That one is another account's, which may not be allowed to read every file here. */
    uint64_t deadline_ms; /* Of a wait for a session to end, by clock_now_ms(). 0 for none. */
    struct query_sink sink;
    /* Called with sink.context while the job waits for others. activity is for the user, and may be NULL. A failure
     * ends the job with that error. */
    int (*waiting)(void *context, const char *activity, struct heapwire_error *err);
};

/* Waits for the registry to change, or for a short while. Needs its mutex, and has it again on return. */
int job_await_change(struct job *job, const char *activity, struct heapwire_error *err);

/* Lets another process get on, before trying again what was first tried at since_ms. */
int job_back_off(struct job *job, uint64_t since_ms, const char *activity, struct heapwire_error *err);

#endif
