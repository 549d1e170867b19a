/* copy.c: answers a CopyQuery with a file that stands alone, also of a session that is live or has pages in its log. */
#include "proto/os/files.h"
#include "server/finish/finish.h"
#include "server/query/view/view.h"
#include "server/sessions/route/session_request.h"

int visit_report_copying(void *context, uint64_t done, uint64_t total, struct heapwire_error *err)
{
    const struct query_sink *sink = context;
    Heapwire__Progress progress = HEAPWIRE__PROGRESS__INIT;
    progress.activity = "copying the file";
    progress.done = done;
    progress.total = total;
    return sink->progress(sink->context, &progress, err);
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

/* The copy is gone from its folder on return, and lasts as long as its view. */
static int open_ended_copy(const struct visit *visit, struct view *view, struct view **out, struct heapwire_error *err)
{
    const struct registry *registry = visit->job->registry;
    char folder[FILES_PATH_BYTES], path[FILES_PATH_BYTES];
    TRY(make_folder(folder, err));
    int rc = files_path(path, "%s/copy", folder) == 0 ? 0 : error_set(err, HEAPWIRE_EFAILED, "TMPDIR is too long");
    if (rc == 0)
        rc = store_back_up(view->snapshot ? view->snapshot : view->store, path, visit_report_copying,
                           (void *)&visit->sink, err);
    store_release(view->snapshot);
    view->snapshot = NULL;
    if (rc == 0)
        rc = session_file_end(path, view->session.live ? "copied" : view->session.end_cause,
                              (const char *const *)registry->symbol_dirs, registry->symbol_dir_count, err);
    if (rc == 0) rc = view_open(path, out, err);
    remove_folder(folder);
    return rc;
}

int visit_copy(const struct visit *visit, struct view *view, struct heapwire_error *err)
{
    struct view *copy = NULL;
    if (view_is_unfinished(view)) TRY(open_ended_copy(visit, view, &copy, err));
    int rc = query_answer(copy ? copy : view, visit->request, &visit->sink, err);
    view_close(copy);
    return rc;
}
