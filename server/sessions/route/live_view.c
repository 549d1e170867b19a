#include "server/sessions/route/live_view.h"

/* The directories change as the capture goes on, so they are read while it is paused. What they point to only grows. */
static int read_paused(struct capture *c, bool is_live, enum view_extent extent, struct view **out, bool *needs_names,
                       struct heapwire_error *err)
{
    bool needs_contents = extent == VIEW_CONTENTS || extent == VIEW_WITH_PLAIN_TABLES;
    struct survivors survivors = {0};
    int rc = is_live && needs_contents ? capture_copy_survivors(c, &survivors, err) : 0;
    if (rc >= 0) rc = view_of_store(capture_store(c), is_live && needs_contents ? &survivors : NULL, out, err);
    survivors_free(&survivors);
    TRY(rc);

    struct view *v = *out;
    TRY(view_need_allocators(v, err));
    /* A description gives the stacks of failed allocations. */
    *needs_names =
        needs_contents || coverage_needs_names(v) || (extent == VIEW_DESCRIPTION && v->session.failed_allocation_count);
    if (is_live && *needs_names) TRY(view_need_contents(v, err));
    if (!is_live || extent != VIEW_WITH_PLAIN_TABLES) return 0;

    TRY(capture_commit(c, err));
    TRY(store_open(store_path(v->store), STORE_READ, &v->plain_tables, err));
    return store_begin_reading(v->plain_tables, err);
}

int live_view_open(struct capture *c, enum view_extent extent, resolver_waiting_fn *waiting, void *context,
                   struct view **out, struct heapwire_error *err)
{
    struct view *v = NULL;
    bool has_ended, needs_names = false;
    int rc = capture_pause(c, &has_ended, err);
    if (rc == 0) rc = read_paused(c, !has_ended, extent, &v, &needs_names, err);
    capture_resume(c);

    if (rc == 0 && needs_names && waiting) rc = capture_await_symbols(c, waiting, context, err);
    if (rc == 0 && needs_names) rc = capture_wait_for_symbols(c, err);
    if (rc == 0) rc = coverage_assess(v, err);
    if (rc < 0) {
        view_close(v);
        return rc;
    }
    *out = v;
    return 0;
}
