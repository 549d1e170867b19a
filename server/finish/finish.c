#include "server/finish/finish.h"

#include <stdlib.h>
#include <uv.h>

#include "server/finish/relookup.h"
#include "server/finish/summary.h"
#include "server/ingest/write/session_row.h"
#include "server/query/view/view.h"

/* The collector may have died between committing a goodbye and ending the session. A copy cannot go on. */
static int write_end(struct store *s, enum end_cause cause, const char *detail, struct heapwire_error *err)
{
    struct delivery d;
    int rc = delivery_read(s, &d, err);
    bool has_goodbye = d.goodbye && d.end_cause == END_UNKNOWN && cause == END_COLLECTOR_CRASHED;
    if (rc == 0)
        rc = has_goodbye ? session_row_end_with_goodbye(s, d.goodbye, err) : session_row_end(s, cause, detail, err);
    if (rc == 0 && d.message_count && cause == END_COPIED) rc = delivery_remove(s, err);
    delivery_free(&d);
    return rc;
}

/* The cause is committed first, so that a file with no room for the rest still says what happened, and still answers.
 */
static int end_in_steps(struct store *s, enum end_cause cause, const char *detail, struct symbol_dirs dirs,
                        struct heapwire_error *err)
{
    TRY(store_begin(s, err));
    TRY(write_end(s, cause, detail, err));
    TRY(store_commit(s, true, err));

    struct view *v;
    TRY(view_of_store(s, NULL, &v, err));
    bool summarized = v->facts.summarized;
    view_close(v);
    if (!summarized) {
        TRY(resolver_catch_up(s, dirs, err));
        TRY(store_commit(s, true, err));
        TRY(summary_write(s, NULL, err));
    }
    return store_commit(s, false, err);
}

static int finish_committed(struct store *s, enum end_cause cause, const char *detail, struct symbol_dirs dirs,
                            struct heapwire_error *err)
{
    int rc = end_in_steps(s, cause, detail, dirs, err);
    if (rc < 0) store_rollback(s);
    store_seal(s);
    return rc;
}

int finish_file(const char *path, enum store_mode mode, enum end_cause cause, struct symbol_dirs dirs,
                struct heapwire_error *err)
{
    struct store *s;
    TRY(store_open(path, mode, &s, err));
    int rc = finish_committed(s, cause, NULL, dirs, err);
    store_release(s);
    return rc;
}

static int ignore_progress(void *unused, const Heapwire__Progress *progress, struct heapwire_error *err)
{
    (void)unused, (void)progress, (void)err;
    return 0;
}

int finish_name_frames_again(const char *path, struct symbol_dirs dirs, struct heapwire_error *err)
{
    static const struct query_sink sink = {.progress = ignore_progress};
    struct store *s;
    struct relookup *r;
    bool changes = false;
    TRY(store_open(path, STORE_WRITE, &s, err));
    int rc = relookup_open(s, dirs, &sink, &r, err);
    if (rc == 0) rc = relookup_compare(r, s, &changes, err);
    if (rc == 0 && changes) rc = store_begin(s, err);
    if (rc == 0 && changes) rc = relookup_write(r, s, err);
    if (rc == 0 && changes) rc = store_commit(s, false, err);
    if (rc < 0) store_rollback(s);
    relookup_close(r);
    store_release(s);
    return rc;
}

static uv_mutex_t one_at_a_time;

static void make_mutex(void)
{
    if (uv_mutex_init_recursive(&one_at_a_time) < 0) abort(); /* As libuv does when a mutex fails. */
}

/* Sessions on a full disk fail together. They end one at a time, each giving up its spare space at the last moment, or
 * one would take the space that another has just freed. */
static void take_turn(void)
{
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, make_mutex);
    uv_mutex_lock(&one_at_a_time);
}

static int finish_after_failure(struct capture *c, struct heapwire_error failure, struct symbol_dirs dirs,
                                struct heapwire_error *err)
{
    struct store *s = capture_store(c);
    store_rollback(s);
    store_stop_recording(s, err); /* The ending is worth trying on a disk that has failed. */
    take_turn();
    capture_release_spare_space(c);
    int rc = finish_committed(s, end_cause_of_error(failure.code), failure.message, dirs, err);
    uv_mutex_unlock(&one_at_a_time);
    return rc;
}

int finish_capture(struct capture *c, enum end_cause cause, const char *detail, struct symbol_dirs dirs,
                   struct heapwire_error *err)
{
    struct store *s = capture_store(c);
    struct survivors survivors = {0};
    if (cause == END_STORAGE_ERROR) take_turn(); /* An ending in order writes too. */
    int rc = capture_end(c, cause, detail, &survivors, err);
    if (rc == 0) rc = summary_write(s, &survivors, err);
    if (rc == 0) rc = store_commit(s, false, err);
    survivors_free(&survivors);

    if (rc == 0) {
        capture_release_spare_space(c);
        store_seal(s);
    } else {
        rc = finish_after_failure(c, *err, dirs, err);
    }
    if (cause == END_STORAGE_ERROR) uv_mutex_unlock(&one_at_a_time);
    capture_resume(c);
    return rc;
}
