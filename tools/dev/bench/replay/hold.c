#include "tools/dev/bench/replay/hold.h"

#include <stdatomic.h>
#include <uv.h>

#include "proto/base/numbers.h"
#include "server/sessions/route/live_view.h"

enum { BETWEEN_TRIES_NS = 50000 }; /* About what a batch of events takes to decode. */

struct asker {
    struct capture *capture;
    struct heapwire_error *err;
    int rc;
    atomic_bool is_done;
};

static void ask(void *context)
{
    struct asker *a = context;
    struct view *view;
    a->rc = live_view_open(a->capture, VIEW_CONTENTS, NULL, NULL, &view, a->err);
    if (a->rc == 0) view_close(view);
    atomic_store(&a->is_done, true);
}

int hold_measure(struct capture *c, double *longest_s, struct heapwire_error *err)
{
    struct asker a = {.capture = c, .err = err};
    uv_thread_t thread;
    if (uv_thread_create(&thread, ask, &a) < 0) return error_set(err, HEAPWIRE_EFAILED, "cannot start a thread");
    uint64_t longest_ns = 0;
    while (!atomic_load(&a.is_done)) {
        uint64_t start_ns = uv_hrtime();
        (void)capture_has_failed(c);
        uint64_t end_ns = uv_hrtime();
        longest_ns = max_u64(longest_ns, end_ns - start_ns);
        while (uv_hrtime() < end_ns + BETWEEN_TRIES_NS) continue;
    }
    uv_thread_join(&thread);
    *longest_s = (double)longest_ns * 1e-9;
    return a.rc;
}
