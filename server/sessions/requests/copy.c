#include "server/sessions/requests/copy.h"

#include "proto/os/files.h"
#include "server/cut/cut.h"
#include "server/finish/finish.h"
#include "server/query/query.h"
#include "server/sessions/requests/handlers.h"

int copy_report_progress(void *sink, uint64_t done, uint64_t total, struct heapwire_error *err)
{
    return sink_progress(sink, "copying the file", done, total, err);
}

static int make_folder(char folder[FILES_PATH_BYTES], struct heapwire_error *err)
{
    char parent[FILES_PATH_BYTES] = "";
    size_t size_bytes = sizeof parent;
    uv_fs_t request;
    int result = uv_os_tmpdir(parent, &size_bytes);
    if (result == 0) result = files_path(folder, "%s/heapwire-XXXXXX", parent);
    if (result == 0) {
        result = uv_fs_mkdtemp(NULL, &request, folder, NULL);
        if (result == 0) result = files_path(folder, "%s", request.path);
        uv_fs_req_cleanup(&request);
    }
    if (result == 0) return 0;
    return error_set(err, HEAPWIRE_EFAILED, "cannot make a folder in %.900s for the copy: %s", parent,
                     uv_strerror(result));
}

static void remove_folder(const char *folder)
{
    char path[FILES_PATH_BYTES];
    if (files_path(path, "%s/copy", folder) == 0) {
        files_remove(path);
        store_remove_side_files(path);
    }
    uv_fs_t request;
    uv_fs_rmdir(NULL, &request, folder, NULL);
    uv_fs_req_cleanup(&request);
}

static bool asks_for_cut(const Heapwire__Request *request)
{
    return request->selection && heapwire__selection__get_packed_size(request->selection);
}

/* The copy is gone from its folder on return, and lasts as long as its view. */
static int open_ended_copy(const struct session_request *r, struct view *view, struct view **out,
                           struct heapwire_error *err)
{
    const struct registry *registry = r->job->registry;
    /* The file may still say that it is live where the view does not: see view_abandon(). */
    enum end_cause cause = view->session.live ? END_COPIED : END_COLLECTOR_CRASHED;
    char folder[FILES_PATH_BYTES], path[FILES_PATH_BYTES];
    TRY(make_folder(folder, err));
    int rc = files_path(path, "%s/copy", folder) == 0 ? 0 : error_set(err, HEAPWIRE_EFAILED, "TMPDIR is too long");
    if (rc == 0 && asks_for_cut(r->request))
        rc = cut_write(view, r->request->selection, path, &r->sink, err);
    else if (rc == 0)
        rc = store_back_up(view->plain_tables ? view->plain_tables : view->store, path, copy_report_progress,
                           (void *)&r->sink, err);
    store_release(view->plain_tables);
    view->plain_tables = NULL;
    if (rc == 0) rc = finish_file(path, STORE_SCRATCH, cause, registry->symbol_dirs, err);
    if (rc == 0) rc = view_open(path, out, err);
    remove_folder(folder);
    return rc;
}

static int answer(struct session_request *r, struct view *view, struct heapwire_error *err)
{
    struct view *copy = NULL;
    if (view_is_unfinished(view) || asks_for_cut(r->request)) TRY(open_ended_copy(r, view, &copy, err));
    int rc = query_answer(copy ? copy : view, r->request, &r->sink, err);
    view_close(copy);
    return rc;
}

int request_copy(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind kind = {.extent = VIEW_WITH_PLAIN_TABLES, .answer = answer};
    return lookup_and_route(job, &kind, request, err);
}
