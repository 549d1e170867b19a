#include "server/sessions/titles/reunion.h"

#include <inttypes.h>

#include "proto/os/clock.h"
#include "proto/os/system.h"

/* A process closes its sockets a moment before it has ended, so the first looks at it come quickly. */
enum { QUICK_LOOKS_MS = 200, QUICK_STEP_MS = 2, STEP_MS = CAPTURE_TICK_MS / 2 };

/* These three need the mutex. */

static void hand_over(struct presence *r)
{
    struct presence *newer = *r->heir;
    r->title.link = newer->title.link;
    memcpy(r->title.address, newer->title.address, sizeof r->title.address);
    r->title.leaving = newer->title.leaving;
    r->title.away_since_ms = 0;
    presence_unlist(newer);
    *r->heir = r;
    r->heir = NULL;
}

static bool may_return(const struct presence *r, uint64_t away_ms)
{
    return !r->title.is_dead && !r->title.stop_wanted && !r->registry->is_stopping &&
           away_ms < r->registry->away_limit_ms && !capture_has_goodbye(r->title.capture);
}

static void note_absence(struct presence *r, uint64_t since_ms)
{
    r->title.leaving = false;
    r->title.away_since_ms = since_ms;
    uv_cond_broadcast(&r->registry->changed);
}

static bool has_died_here(const struct presence *r)
{
    return r->process_birth && system_process_birth(r->process->process_id) != r->process_birth;
}

int reunion_await(struct presence **own, struct heapwire_error *err)
{
    struct presence *r = *own;
    struct registry *registry = r->registry;
    struct capture *capture = r->title.capture;
    uint64_t since_ms = clock_now_ms();
    capture_set_link(capture, NULL, NULL);
    int rc = capture_commit_now(capture, err);
    for (bool has_told = false;;) {
        bool has_died = has_died_here(r);
        uint64_t away_ms = clock_now_ms() - since_ms;
        registry_lock(registry);
        if (rc == 0 && r->heir) {
            hand_over(r);
            *own = NULL;
            registry_unlock_changed(registry);
            return 0;
        }
        if (rc < 0 || has_died || !may_return(r, away_ms)) break;
        if (!has_told) note_absence(r, since_ms);
        registry_await_change(registry, away_ms < QUICK_LOOKS_MS ? QUICK_STEP_MS : STEP_MS);
        registry_unlock(registry);
        if (!has_told)
            log_line(&registry->log, "title %" PRIu64 " is away, and session %" PRIu64 " waits for it", r->title.id,
                     r->title.session_id);
        has_told = true;
        rc = capture_tick(capture, err); /* There may be new symbols. */
    }
    bool stop_wanted = r->title.stop_wanted;
    r->title.leaving = true;
    r->title.away_since_ms = 0;
    registry_unlock_changed(registry);
    if (stop_wanted) capture_want_stop(capture);
    return rc;
}

/* An earlier connection of the process has ended, and may have brought a CaptureBegin that has yet to be read. Needs
 * the mutex. */
static bool may_be_beginning(const struct presence *r)
{
    for (const struct title *title = r->title.next; title; title = title->next)
        if (title->leaving && !title->session_id && title->process->process_id == r->process->process_id &&
            strcmp(title->host, r->title.host) == 0)
            return true;
    return false;
}

bool reunion_claim(struct presence **own, const struct capture_key *key)
{
    struct presence *first = *own, *holder;
    struct registry *registry = first->registry;
    registry_lock(registry);
    while (may_be_beginning(first)) registry_await_change(registry, STEP_MS);
    while (*own == first && (holder = presence_with_key(registry, key))) {
        /* An attempt that the agent has given up must not take the session from a later one. */
        if (first->title.leaving) {
            if (holder->heir == own) holder->heir = NULL;
            registry_unlock(registry);
            return false;
        }
        if (!holder->heir) {
            holder->heir = own;
            holder->title.link.end(holder->title.link.context);
            uv_cond_broadcast(&registry->changed);
        }
        registry_await_change(registry, STEP_MS);
    }
    struct presence *r = *own;
    r->key = *key;
    r->has_key = true;
    registry_unlock(registry);
    if (r == first) return true;

    capture_set_link(r->title.capture, r->title.link.command, r->title.link.context);
    log_line(&registry->log, "title %" PRIu64 " is title %" PRIu64 " come back, and session %" PRIu64 " goes on",
             first->title.id, r->title.id, r->title.session_id);
    lock_file_release(&first->title_lock);
    presence_close(first);
    return true;
}
