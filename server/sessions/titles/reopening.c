#include "server/sessions/titles/reopening.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proto/os/clock.h"
#include "server/sessions/directory/directory.h"

enum {
    /* An agent that has not heard its session's id comes back soon after the session began. */
    MAX_SEARCHED_SESSIONS = 1024,
    LOCK_PATIENCE_MS = 3000,
    LOCK_STEP_MS = 5,
};

/* Leaves out->message_count 0 unless the session has the presence's key. The caller frees *out in any case. */
static int read_own(const struct presence *r, uint64_t id, struct delivery *out, struct heapwire_error *err)
{
    char path[FILES_PATH_BYTES];
    struct store *s = NULL;
    *out = (struct delivery){0};
    directory_path(r->registry->store_dir, DIRECTORY_SESSION, id, path);
    /* A collector that died while it sealed the file has left a journal, which only a writer can roll back. */
    bool is_abandoned = lock_file_look(path, &(struct contact){0}, &id) == LOCK_ABANDONED;
    int rc = store_open(path, is_abandoned ? STORE_WRITE : STORE_READ, &s, err);
    if (rc == 0) rc = delivery_read(s, out, err);
    store_release(s);
    if (rc < 0 || !capture_keys_match(&out->key, &r->key)) out->message_count = 0;
    return rc == HEAPWIRE_ENOTFOUND ? 0 : rc;
}

/* What is wrong with a file that may be another's is not this peer's to know, so it is only logged. Only a failure that
 * may pass counts.
 */
static int check_is_own(const struct presence *r, uint64_t id, bool *out, struct heapwire_error *err)
{
    struct delivery d;
    int rc = read_own(r, id, &d, err);
    *out = d.message_count != 0;
    delivery_free(&d);
    if (rc < 0) log_line(&r->registry->log, "%s", err->message);
    return rc < 0 && (store_was_busy(err) || error_is_no_memory(err)) ? rc : 0;
}

/* Sets *id to 0 unless it is, or if it is 0 some session is, the one with the presence's key. */
static int find_session(const struct presence *r, uint64_t *id, struct heapwire_error *err)
{
    struct id_list list = {id, 1};
    if (!*id) TRY(directory_list(r->registry->store_dir, DIRECTORY_SESSION, &list, err));
    int rc = 0;
    bool is_own = false;
    uint64_t tried_id = 0;
    for (size_t n = 1; rc == 0 && !is_own && n <= list.count && n <= MAX_SEARCHED_SESSIONS; n++)
        rc = check_is_own(r, tried_id = list.ids[list.count - n], &is_own, err);
    if (list.ids != id) free(list.ids);
    *id = is_own ? tried_id : 0;
    return rc;
}

/* A command may be finishing or renaming the session, or another collector may be ending it. */
static int take_lock(struct presence *r, uint64_t id, struct heapwire_error *err)
{
    char path[FILES_PATH_BYTES];
    directory_path(r->registry->store_dir, DIRECTORY_SESSION, id, path);
    for (uint64_t since_ms = clock_now_ms(); clock_now_ms() - since_ms < LOCK_PATIENCE_MS; uv_sleep(LOCK_STEP_MS)) {
        TRY(lock_file_try(path, &r->session_lock, err));
        if (r->session_lock.held) return 0;
    }
    return 0;
}

/* A peer without the key learns nothing from this, not even whether the session is there. */
static int refuse_unknown(struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_ENOTFOUND, "the collector's store has no such session: it may have been deleted");
}

static int open_locked(struct presence *r, const Heapwire__ResumeCapture *resume, const struct delivery *stored,
                       struct reopening *out)
{
    struct heapwire_error *err = &out->reason;
    if (!stored->message_count) return refuse_unknown(err);
    if (stored->message_count < resume->dropped_count)
        return error_set(err, HEAPWIRE_EFAILED,
                         "its file has %" PRIu64 " messages, and the agent has let %" PRIu64
                         " go: the last commits were undone, as by a power cut",
                         stored->message_count, resume->dropped_count);
    out->message_count = stored->message_count;
    out->outcome = stored->begin ? REOPENING_DONE : REOPENING_FINISHED;
    if (stored->begin) return presence_reopen_session(r, out->session_id, stored, err);
    if (stored->goodbye) return 0;
    return error_set(err, HEAPWIRE_EFAILED, "it has ended, because %s",
                     stored->end_cause == END_UNKNOWN ? "of an unknown cause"
                                                      : end_cause_reason(end_cause_name(stored->end_cause)));
}

static int reopen(struct presence *r, const Heapwire__ResumeCapture *resume, struct reopening *out)
{
    struct heapwire_error *err = &out->reason;
    TRY(find_session(r, &out->session_id, err));
    if (!out->session_id) return resume->session_id || resume->dropped_count ? refuse_unknown(err) : 0;
    TRY(take_lock(r, out->session_id, err));
    if (!r->session_lock.held) {
        out->outcome = REOPENING_LATER;
        error_format(err, HEAPWIRE_EFAILED, "another process keeps session %" PRIu64 " locked", out->session_id);
        return 0;
    }
    struct delivery stored;
    int rc = read_own(r, out->session_id, &stored, err);
    if (rc == 0) rc = open_locked(r, resume, &stored, out);
    delivery_free(&stored);
    return rc;
}

void reopening_try(struct presence *r, const Heapwire__ResumeCapture *resume, struct reopening *out)
{
    *out = (struct reopening){.outcome = REOPENING_ABSENT, .session_id = resume->session_id};
    if (reopen(r, resume, out) == 0) return;
    registry_lock(r->registry);
    out->outcome = r->registry->is_stopping || store_was_busy(&out->reason) ? REOPENING_LATER : REOPENING_REFUSED;
    registry_unlock(r->registry);
}
