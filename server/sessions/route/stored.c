#include "server/sessions/route/stored.h"

#include "server/finish/finish.h"
#include "server/sessions/route/guard.h"

static bool is_recorded(const char *path)
{
    struct contact contact;
    uint64_t id;
    return lock_file_look(path, &contact, &id) == LOCK_PUBLISHED;
}

/* Opens the file, after recovering it if need be. For that it takes the lock, unless the caller has it already. */
static int open_file(const struct session_request *r, enum lock_state state, struct lock_file *lock, struct view **view,
                     struct heapwire_error *err)
{
    const struct registry *registry = r->job->registry;
    const char *path = r->ref->path;
    if (state != LOCK_ABANDONED) {
        int rc = view_open(path, view, err);
        /* A title that comes back changes the file under its readers. */
        if (rc < 0) return state == LOCK_FREE && is_recorded(path) ? ROUTE_AGAIN_LATER : rc;
        /* Only the store's own files are tidied: one given by its path may be someone else's. */
        bool tidies = state == LOCK_FREE && r->ref->id && view_is_unfinished(*view);
        if (!(*view)->session.live && !tidies) return 0;
        if (state == LOCK_FOREIGN && r->kind->extent == VIEW_LIST_ENTRY) return 0;
        view_close(*view);
        *view = NULL;
    }
    if (state == LOCK_FOREIGN)
        return error_set(err, HEAPWIRE_EFAILED,
                         "%s is still being recorded, and %s.lock cannot be read; ask its collector with --collector "
                         "and its token",
                         path, path);

    int rc = lock->held ? 0 : lock_file_try(path, lock, err);
    if (rc == 0 && !lock->held) return ROUTE_AGAIN_LATER;
    if (rc == 0) rc = finish_file(path, STORE_WRITE, END_COLLECTOR_CRASHED, registry->symbol_dirs, err);
    if (rc < 0 && error_is_no_memory(err)) return rc;
    /* On a disk that is full or read-only, what was committed can still be read. */
    if (rc < 0)
        log_line(&registry->log, "cannot finish the abandoned session %s: %s", path, err->message);
    else
        log_line(&registry->log, "finished the abandoned session %s", path);
    rc = view_open(path, view, err);
    return rc < 0 ? rc : view_abandon(*view, err);
}

int stored_answer(struct session_request *r, enum lock_state state, struct heapwire_error *err)
{
    const char *path = r->ref->path;
    const struct request_kind *kind = r->kind;
    /* The other collector then tries the file with its own rights. */
    if (r->job->is_from_group && !r->was_live)
        return error_set(err, HEAPWIRE_EUNAUTHORIZED, "another account may ask only about a session that is live here");
    uv_stat_t status;
    if (files_stat(path, &status) == UV_ENOENT) return error_set(err, HEAPWIRE_ENOTFOUND, "%s has been deleted", path);
    if (!files_is_regular(path)) return error_set(err, HEAPWIRE_EFAILED, "%s is not a session file", path);

    struct lock_file lock = {0};
    if (kind->locks_file) {
        TRY(lock_file_try(path, &lock, err));
        if (!lock.held) return ROUTE_AGAIN_LATER;
    }
    struct view *view = NULL;
    int rc = open_file(r, state, &lock, &view, err);
    if (!kind->locks_file) lock_file_release(&lock);
    if (kind->on_file && (rc == 0 || (rc < 0 && kind->takes_damaged_file))) rc = kind->on_file(r, &view, err);
    lock_file_release(&lock);

    if (rc == 0 && view) rc = guard_answer_stored(r, view, err);
    view_close(view);
    return rc;
}

int stored_refuse(struct session_request *r, struct view **view, struct heapwire_error *err)
{
    (void)r;
    return error_set(err, HEAPWIRE_EFAILED, "session '%.200s' is not live: it has already ended",
                     (*view)->session.name);
}
