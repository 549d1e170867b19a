/* Gives a session that has ended better symbols. They go into a copy of its file, which then takes its place. So a
 * reader has either the old file or the new one, and a failure at any point leaves the old one. */
#include "proto/os/clock.h"
#include "proto/os/pages.h"
#include "server/finish/relookup.h"
#include "server/finish/summary.h"
#include "server/sessions/directory/directory.h"
#include "server/sessions/requests/copy.h"
#include "server/sessions/requests/handlers.h"
#include "server/sessions/route/live.h"

enum { MAX_FOLDERS = 64 };

struct symbolizing {
    const struct session_request *r;
    struct arena arena;
    ARRAY(const char *) folders;
    char path[FILES_PATH_BYTES], copy_path[FILES_PATH_BYTES];
    struct relookup *relookup;
    struct lock_file lock;
    struct store *copy;
};

static bool is_below_own_folder(const struct registry *registry, const char *path)
{
    for (size_t i = 0; i < registry->symbol_dirs.count; i++) {
        char own[FILES_PATH_BYTES];
        if (files_real_path(registry->symbol_dirs.paths[i], own) < 0) continue;
        size_t length = strcmp(own, "/") == 0 ? 0 : strlen(own);
        if (strncmp(path, own, length) == 0 && (path[length] == '/' || !path[length])) return true;
    }
    return false;
}

static int add_folder(struct symbolizing *s, const char *given, struct heapwire_error *err)
{
    const struct job *job = s->r->job;
    char path[FILES_PATH_BYTES];
    bool exists = given[0] == '/' && files_real_path(given, path) == 0 && files_is_folder(path);
    /* One message for both causes, so that it does not tell what else is on this machine. */
    if ((job->registry->is_shared || job->forwarded) && !(exists && is_below_own_folder(job->registry, path)))
        return error_set(
            err, HEAPWIRE_EINVALID,
            "'%.400s' is not a folder within the collector's own --symbols folders, and a collector with a "
            "token reads no others: put the files there, or symbolize on its machine with --store",
            given);
    if (!exists)
        return error_set(err, HEAPWIRE_EINVALID,
                         "'%.400s' is not the whole path of a folder on the collector's machine", given);
    const char *kept = arena_copy(&s->arena, path, strlen(path));
    return kept ? array_push(&s->folders, err, kept) : error_no_memory(err);
}

static int choose_folders(struct symbolizing *s, struct heapwire_error *err)
{
    const Heapwire__SymbolizeQuery *query = s->r->request->symbolize;
    const struct registry *registry = s->r->job->registry;
    if (query->n_folders > MAX_FOLDERS)
        return error_set(err, HEAPWIRE_ELIMIT, "%zu folders are given, and the limit is %d", query->n_folders,
                         MAX_FOLDERS);
    for (size_t i = 0; i < query->n_folders; i++) TRY(add_folder(s, query->folders[i], err));
    for (size_t i = 0; i < registry->symbol_dirs.count; i++)
        TRY(array_push(&s->folders, err, registry->symbol_dirs.paths[i]));
    return 0;
}

static int cannot_write(const struct symbolizing *s, int uv_code, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "cannot write %.500s, which is left as it was: %s", s->path,
                     uv_strerror(uv_code));
}

static int take_lock(struct symbolizing *s, struct heapwire_error *err)
{
    for (uint64_t since_ms = clock_now_ms();;) {
        TRY(lock_file_try(s->r->ref->path, &s->lock, err));
        if (s->lock.held) return 0;
        TRY(job_back_off(s->r->job, since_ms, "waiting for the session's file", err));
    }
}

/* SQLite makes the copy, since opening and closing the file here would drop the locks of every query that reads it. */
static int replace_file(struct symbolizing *s, struct store *original, struct heapwire_error *err)
{
    files_remove(s->copy_path);
    TRY(store_back_up(original, s->copy_path, copy_report_progress, (void *)&s->r->sink, err));
    TRY(store_open(s->copy_path, STORE_SCRATCH, &s->copy, err));
    TRY(store_run(s->copy, STMT_JOURNAL_MEMORY, err, NO_VALUES));
    TRY(store_begin(s->copy, err));
    TRY(relookup_write(s->relookup, s->copy, err));
    TRY(summary_rewrite_names(s->copy, err));
    TRY(store_commit(s->copy, false, err));
    store_release(s->copy);
    s->copy = NULL;
    int rc = files_replace(s->copy_path, s->path);
    if (rc < 0) return cannot_write(s, rc, err);
    rc = disk_sync_entry(s->path);
    return rc < 0 ? error_set(err, HEAPWIRE_EFAILED, "cannot write %.500s: %s", s->path, uv_strerror(rc)) : 0;
}

static int reopen(const char *path, struct view **view, struct heapwire_error *err)
{
    view_close(*view);
    *view = NULL;
    TRY(view_open(path, view, err));
    return view_abandon(*view, err);
}

static int symbolize(struct symbolizing *s, struct view **view, struct heapwire_error *err)
{
    TRY(choose_folders(s, err));
    int rc = files_real_path(s->r->ref->path, s->path);
    if (rc == 0) rc = files_path(s->copy_path, "%s" DIRECTORY_COPY_SUFFIX, s->path);
    if (rc == 0) rc = files_check_writable(s->path);
    if (rc < 0) return cannot_write(s, rc, err);
    uint64_t started_ns = (*view)->session.started_unix_ns;
    TRY(relookup_open((*view)->store, (struct symbol_dirs){s->folders.items, s->folders.count}, &s->r->sink,
                      &s->relookup, err));

    TRY(take_lock(s, err));
    TRY(reopen(s->path, view, err));
    if ((*view)->session.started_unix_ns != started_ns)
        return error_set(err, HEAPWIRE_EFAILED, "%.500s has been replaced by another session", s->path);
    bool changes;
    TRY(relookup_compare(s->relookup, (*view)->store, &changes, err));
    if (!changes) return 0;
    /* Part of the session would be in SQLite's log, which is tied to the file by its name alone. */
    if (store_has_log((*view)->store))
        return error_set(err, HEAPWIRE_EFAILED,
                         "%.500s has not been closed in order: end any program that has it open, and try again",
                         s->path);
    TRY(replace_file(s, (*view)->store, err));
    return reopen(s->path, view, err);
}

/* Replaces *view with one of the new file, and sends all of the answer but the description. */
static int symbolize_file(struct session_request *r, struct view **view, struct heapwire_error *err)
{
    struct symbolizing s = {.r = r};
    int rc = symbolize(&s, view, err);
    store_release(s.copy);
    if (rc < 0 && s.lock.held) files_remove(s.copy_path);
    lock_file_release(&s.lock);
    if (rc == 0) rc = relookup_send_gains(s.relookup, &r->sink, err);
    relookup_close(s.relookup);
    free(s.folders.items);
    arena_free(&s.arena);
    pages_trim_heap();
    return rc;
}

int request_symbolize(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind kind = {
        .on_title = live_refuse, .on_file = symbolize_file, .answer = session_request_describe};
    return lookup_and_route(job, &kind, request, err);
}
