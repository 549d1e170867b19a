#include "server/sessions/route/live_view.h"

/* A view takes its moment while the capture is paused, and then reads all that is long while the capture goes on. That
 * only grows meanwhile, unless the capture folds or ends. Then it tries again, and in the end keeps it paused. */
enum { UNPAUSED_ATTEMPTS = 3, ATTEMPT_AGAIN = CAPTURE_HAS_ENDED };

struct attempt {
    struct capture *capture;
    enum view_extent extent;
    bool stays_paused, needs_names, has_census;
    struct capture_census census;
    struct view *view;
};

static bool needs_contents(enum view_extent extent)
{
    return extent == VIEW_CONTENTS || extent == VIEW_WITH_PLAIN_TABLES;
}

static int read_paused(struct attempt *a, bool is_live, struct heapwire_error *err)
{
    struct capture *c = a->capture;
    TRY(view_of_store(capture_store(c), NULL, &a->view, err));
    struct view *v = a->view;
    TRY(view_need_allocators(v, err));
    /* A description gives the stacks of failed allocations. */
    a->needs_names = needs_contents(a->extent) || coverage_needs_names(v) ||
                     (a->extent == VIEW_DESCRIPTION && v->session.failed_allocation_count);
    if (!is_live || !a->needs_names) return 0;

    TRY(view_pin(v, capture_count_sites(c), err));
    if (needs_contents(a->extent)) TRY(arena_new(&v->arena, v->indexes.survivors, 1, err));
    if (a->stays_paused) {
        TRY(view_need_contents(v, err));
        if (v->indexes.survivors) TRY(capture_copy_survivors(c, v->indexes.survivors, err));
    } else {
        capture_begin_census(c, &a->census);
        a->has_census = true;
    }
    if (a->extent != VIEW_WITH_PLAIN_TABLES) return 0;

    TRY(capture_commit(c, err));
    TRY(store_open(store_path(v->store), STORE_READ, &v->plain_tables, err));
    return store_begin_reading(v->plain_tables, err);
}

static int read_view(struct attempt *a, struct heapwire_error *err)
{
    bool has_ended;
    int rc = capture_pause(a->capture, &has_ended, err);
    if (rc == 0) rc = read_paused(a, !has_ended, err);
    capture_resume(a->capture);
    if (!a->has_census) return rc;

    if (rc == 0) {
        rc = view_need_contents(a->view, err);
        if (capture_has_moved_on(a->capture, &a->census)) rc = ATTEMPT_AGAIN;
    }
    int census_rc = capture_end_census(a->capture, &a->census, rc == 0 ? a->view->indexes.survivors : NULL, err);
    return rc != 0 ? rc : census_rc;
}

int live_view_open(struct capture *c, enum view_extent extent, resolver_waiting_fn *waiting, void *context,
                   struct view **out, struct heapwire_error *err)
{
    struct attempt a = {0};
    int rc = ATTEMPT_AGAIN;
    for (int count = 0; rc == ATTEMPT_AGAIN; count++) {
        view_close(a.view);
        a = (struct attempt){.capture = c, .extent = extent, .stays_paused = count == UNPAUSED_ATTEMPTS};
        rc = read_view(&a, err);
    }
    if (rc == 0 && a.needs_names && waiting) rc = capture_await_symbols(c, waiting, context, err);
    if (rc == 0 && a.needs_names) rc = capture_wait_for_symbols(c, err);
    if (rc == 0) rc = coverage_assess(a.view, err);
    if (rc < 0) {
        view_close(a.view);
        return rc;
    }
    *out = a.view;
    return 0;
}
