/* stored.c: requests about a session that is only a file, which may be one that a dead collector left. */
#include "proto/wire/message.h"
#include "server/finish/finish.h"
#include "server/query/view/view.h"
#include "server/sessions/directory/directory.h"
#include "server/sessions/requests/symbolize.h"
#include "server/sessions/route/session_request.h"

/* Opens the file, after recovering it if need be. For that it takes the claim, unless the caller has it already. */
static int open_file(const struct visit *visit, enum claim_state state, struct claim *claim, struct view **view,
                     struct heapwire_error *err)
{
    const struct registry *registry = visit->job->registry;
    const char *path = visit->ref->path;
    if (state != CLAIM_ABANDONED) {
        int rc = view_open(path, view, err);
        if (rc < 0) return rc;
        /* Only the store's own files are tidied: one given by its path may be someone else's. */
        bool tidies = state == CLAIM_FREE && visit->ref->id && view_is_unfinished(*view);
        if (!view_summary(*view)->live && !tidies) return 0;
        if (state == CLAIM_FOREIGN && visit->request->query_case == HEAPWIRE__REQUEST__QUERY_SESSIONS) return 0;
        view_close(*view);
        *view = NULL;
    }
    if (state == CLAIM_FOREIGN)
        return error_set(err, HEAPWIRE_EFAILED,
                         "%s is still being recorded, and %s.lock cannot be read; ask its collector with --collector "
                         "and its token",
                         path, path);

    int rc = claim->held ? 0 : claim_try(path, claim, err);
    if (rc == 0 && !claim->held) return VISIT_AGAIN_LATER;
    if (rc == 0)
        rc = session_file_recover(path, (const char *const *)registry->symbol_dirs, registry->symbol_dir_count, err);
    /* On a disk that is full or read-only, what was committed can still be read. */
    if (rc < 0)
        log_line(&registry->log, "cannot finish the abandoned session %s: %s", path, err->message);
    else
        log_line(&registry->log, "finished the abandoned session %s", path);
    rc = view_open(path, view, err);
    return rc < 0 ? rc : view_abandon(*view, err);
}

/* Answers with the session as it was. A damaged file in the store can be removed too, but not just any file. */
static int remove_file(struct visit *visit, struct view *view, struct heapwire_error *err)
{
    struct heapwire_error problem = {0}, ignored;
    if (!view && !visit->ref->id) return err->code;
    if (!view) problem = *err;
    /* A full disk must not stand in the way of making room. */
    if (visit->ref->id) directory_retire_ids(visit->job->registry->store_dir, &ignored);
    int rc = directory_remove_session(visit->ref->path, err);
    if (rc < 0) return rc;
    log_line(&visit->job->registry->log, "deleted %s", visit->ref->path);
    if (view && visit_answer(visit, view, &problem) == 0) return 0;

    Heapwire__Session session = HEAPWIRE__SESSION__INIT, *list = &session;
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    session.problem = message_make_error(&problem).message;
    page.last = true;
    page.n_sessions = 1;
    page.sessions = &list;
    return visit->sink.send(visit->sink.context, &page, err);
}

static int change_file(const struct visit *visit, struct view **view, struct heapwire_error *err)
{
    const char *path = visit->ref->path;
    view_close(*view);
    *view = NULL;
    if (visit->request->query_case == HEAPWIRE__REQUEST__QUERY_RUN_ENDED)
        return session_file_set_exit(path, visit->request->run_ended->status, err);
    int rc = session_file_rename(path, visit->request->rename->name, err);
    return rc < 0 ? rc : view_open(path, view, err);
}

int visit_stored(struct visit *visit, enum claim_state state, struct heapwire_error *err)
{
    const char *path = visit->ref->path;
    Heapwire__Request__QueryCase query = visit->request->query_case;
    bool removes = query == HEAPWIRE__REQUEST__QUERY_REMOVE;
    bool changes = query == HEAPWIRE__REQUEST__QUERY_RENAME || query == HEAPWIRE__REQUEST__QUERY_RUN_ENDED;
    /* The other collector then tries the file with its own rights. */
    if (visit->job->is_from_group && !visit->was_live && query != HEAPWIRE__REQUEST__QUERY_START)
        return error_set(err, HEAPWIRE_EUNAUTHORIZED, "another account may ask only about a session that is live here");
    uv_stat_t status;
    if (files_stat(path, &status) == UV_ENOENT) return error_set(err, HEAPWIRE_ENOTFOUND, "%s has been deleted", path);
    if (!files_is_regular(path)) return error_set(err, HEAPWIRE_EFAILED, "%s is not a session file", path);

    struct claim claim = {0};
    struct view *view = NULL;
    int rc = removes || changes ? claim_try(path, &claim, err) : 0;
    if (rc < 0) return rc;
    if ((removes || changes) && !claim.held) return VISIT_AGAIN_LATER;
    rc = open_file(visit, state, &claim, &view, err);
    if (removes) {
        rc = remove_file(visit, view, err);
        goto out;
    }
    if (rc == 0 && changes) rc = change_file(visit, &view, err);
    claim_release(&claim);
    if (rc == 0 && view && query == HEAPWIRE__REQUEST__QUERY_SYMBOLIZE) rc = symbolize_session(visit, &view, err);
    if (rc != 0 || !view) goto out;
    if (query == HEAPWIRE__REQUEST__QUERY_MARK || (query == HEAPWIRE__REQUEST__QUERY_STOP && !visit->was_live))
        rc = error_set(err, HEAPWIRE_EFAILED, "session '%.200s' is not live: it has already ended",
                       view_summary(view)->name);
    else
        rc = visit_answer(visit, view, err);
out:
    claim_release(&claim);
    view_close(view);
    return rc;
}
