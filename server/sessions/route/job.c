#include "server/sessions/route/job.h"

#include "proto/os/clock.h"

enum { AWAIT_MS = 50 };

int job_await_change(struct job *job, const char *activity, struct heapwire_error *err)
{
    struct registry *registry = job->registry;
    registry_await_change(registry, AWAIT_MS);
    registry_unlock(registry);
    int rc = job->waiting(job->sink.context, activity, err);
    registry_lock(registry);
    return rc;
}

int job_back_off(struct job *job, uint64_t since_ms, const char *activity, struct heapwire_error *err)
{
    uint64_t pause_ms = 1 + (clock_now_ms() - since_ms) / 8;
    uv_sleep(pause_ms < AWAIT_MS ? (unsigned)pause_ms : AWAIT_MS);
    return job->waiting(job->sink.context, activity, err);
}
