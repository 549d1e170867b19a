#include "server/sessions/titles/registry.h"

#include <stdlib.h>
#include <string.h>

#include "proto/os/clock.h"
#include "proto/os/pages.h"
#include "server/sessions/directory/directory.h"

enum { NS_PER_MS = 1000000 };

uint64_t title_away_ns(const struct title *title)
{
    return title->away_since_ms ? (clock_now_ms() - title->away_since_ms + 1) * NS_PER_MS : 0;
}

/* Sessions report their paths to clients, whose working directory is another. */
static int make_absolute(const char *dir, char path[FILES_PATH_BYTES], struct heapwire_error *err)
{
    if (!dir || !*dir) return error_set(err, HEAPWIRE_EINVALID, "the store's path is empty");
    char working_dir[FILES_PATH_BYTES];
    size_t size_bytes = sizeof working_dir;
    int rc = *dir == '/' ? files_path(path, "%s", dir) : uv_cwd(working_dir, &size_bytes);
    if (*dir != '/' && rc == 0) rc = files_path(path, "%s/%s", working_dir, dir);
    if (rc == 0 && strlen(path) >= DIRECTORY_MAX_PATH_BYTES) rc = UV_ENAMETOOLONG;
    if (rc < 0) return error_set(err, HEAPWIRE_EFAILED, "cannot use the store %.300s: %s", dir, uv_strerror(rc));
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';) path[--length] = '\0';
    return 0;
}

int registry_open(const char *given_store_dir, struct symbol_dirs symbol_dirs, struct registry **out,
                  struct heapwire_error *err)
{
    /* Where another allocator serves malloc, the first trim is what sets glibc's up, and two at once crash it. So the
     * first is made here, before the collector has threads. */
    pages_trim_heap();
    char store_dir[FILES_PATH_BYTES];
    int rc = make_absolute(given_store_dir, store_dir, err);
    if (rc < 0) return rc;
    struct registry *r = calloc(1, sizeof *r);
    if (!r || uv_mutex_init(&r->mutex) < 0 || uv_cond_init(&r->changed) < 0) {
        free(r);
        return error_no_memory(err);
    }
    r->first_run_session_id = UINT64_MAX;
    r->store_dir = arena_copy(&r->arena, store_dir, strlen(store_dir));
    const char **paths = arena_alloc(&r->arena, symbol_dirs.count, sizeof *paths);
    r->symbol_dirs = (struct symbol_dirs){paths, symbol_dirs.count};
    bool copied = r->store_dir && paths;
    for (size_t i = 0; copied && i < symbol_dirs.count; i++)
        copied = (paths[i] = arena_copy(&r->arena, symbol_dirs.paths[i], strlen(symbol_dirs.paths[i]))) != NULL;
    if (!copied) {
        registry_close(r);
        return error_no_memory(err);
    }
    *out = r;
    return 0;
}

void registry_close(struct registry *r)
{
    if (!r) return;
    arena_free(&r->arena);
    uv_cond_destroy(&r->changed);
    uv_mutex_destroy(&r->mutex);
    free(r);
}

void registry_lock(struct registry *r)
{
    uv_mutex_lock(&r->mutex);
}

void registry_unlock(struct registry *r)
{
    uv_mutex_unlock(&r->mutex);
}

void registry_unlock_changed(struct registry *r)
{
    uv_cond_broadcast(&r->changed);
    uv_mutex_unlock(&r->mutex);
}

void registry_await_change(struct registry *r, unsigned most_ms)
{
    (void)uv_cond_timedwait(&r->changed, &r->mutex, (uint64_t)most_ms * NS_PER_MS);
}

void registry_begin_stopping(struct registry *r)
{
    registry_lock(r);
    r->is_stopping = true;
    for (const struct title *title = r->titles; title; title = title->next)
        if (title->capture) capture_stop_downloads(title->capture);
    registry_unlock_changed(r);
}

void registry_count_handshakes(struct registry *r, int change)
{
    registry_lock(r);
    r->handshake_count += (unsigned)change;
    registry_unlock_changed(r);
}

struct title *registry_title(struct registry *r, uint64_t title_id)
{
    struct title *title = title_id ? r->titles : NULL;
    while (title && title->id != title_id) title = title->next;
    return title;
}

struct title *registry_title_of_session(struct registry *r, uint64_t session_id)
{
    struct title *title = session_id ? r->titles : NULL;
    while (title && title->session_id != session_id) title = title->next;
    return title;
}

void registry_add_expectation(struct registry *r, struct expectation *expectation)
{
    struct expectation **link = &r->expectations;
    while (*link) link = &(*link)->next;
    expectation->next = NULL;
    *link = expectation;
}

void registry_remove_expectation(struct registry *r, struct expectation *expectation)
{
    struct expectation **link = &r->expectations;
    while (*link != expectation) link = &(*link)->next;
    *link = expectation->next;
}
