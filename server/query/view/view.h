/* view.h: a session as of one moment. Opening one is cheap: each part is read when a query first needs it, and is
 * checked then, so that the rest of the query code can trust every index. A part that fails to be read counts as
 * unread. Threads: one at a time. Calls wait on disk, so none belongs on the loop. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_VIEW_H
#define HEAPWIRE_SERVER_QUERY_VIEW_VIEW_H

#include "server/query/view/allocators.h"
#include "server/query/view/blocks.h"
#include "server/query/view/coverage.h"
#include "server/query/view/facts.h"
#include "server/query/view/indexes.h"
#include "server/query/view/names.h"
#include "server/query/view/snapshots.h"
#include "server/query/view/tags.h"
#include "server/query/view/threads.h"
#include "server/query/view/window.h"

struct view {
    struct store *store;
    struct store *plain_tables; /* Of a live session: NULL, or a connection that shows them as of the same moment.
                                   Release it early. */
    unsigned rollback_count;    /* The store's, when the view was made. */
    unsigned hold;              /* Keeps a live session from deleting what it folds meanwhile. */
    struct arena arena;

    /* Always there. */
    Heapwire__Session session; /* As a list of sessions shows it. If it is `live` and nobody holds its lock, it needs
                                  finish_file(). */
    struct facts facts;
    struct coverage coverage;
    struct snapshots snapshots;

    size_t pinned_site_count; /* 0 without view_pin(). */

    /* view_need_contents() */
    bool has_contents;
    struct allocators allocators;
    struct blocks blocks;
    ARRAY(struct site) sites;
    struct indexes indexes;
    struct folded folded;

    /* view_need_names(), view_need_tags() and view_need_threads() */
    struct names *names;
    struct coming_names *coming_names;
    struct tags tags;
    struct threads threads;
};

/* Opens a session file for reading, and trusts nothing in it. The caller releases *out with view_close(). */
int view_open(const char *path, struct view **out, struct heapwire_error *err);

/* Shares the store. If survivors is not NULL it takes them over, also when it fails, and leaves them empty. The view
 * can answer once it has been through coverage_assess(). */
int view_of_store(struct store *s, struct survivors *survivors, struct view **out, struct heapwire_error *err);

/* For a session that is paused while it is recorded: notes what view_need_contents() must know to leave out all that
 * comes after the view's moment. */
int view_pin(struct view *v, size_t site_count, struct heapwire_error *err);

int view_need_contents(struct view *v, struct heapwire_error *err);

/* For a file that says it is live, has no writer and cannot be finished: answers as if it had been. */
int view_abandon(struct view *v, struct heapwire_error *err);

/* A view of a live session sees what is not committed yet. This tells whether a storage failure has since taken that
 * back, after which nothing more that is read from the view can be trusted. */
bool view_is_outdated(const struct view *v);

/* The file lacks its summary, or still uses SQLite's log: the session is live, or a full disk left it so. */
static inline bool view_is_unfinished(const struct view *v)
{
    return !v->facts.summarized || store_has_log(v->store);
}

/* The position from which the session has every record. */
static inline uint64_t view_window_position(const struct view *v)
{
    return v->facts.window.start.position;
}

/* The interval at which an allocator is sampled, or 0 if its figures are exact. */
static inline uint64_t view_interval(const struct view *v, uint32_t allocator)
{
    return v->facts.sampling.interval_bytes ? sampling_interval(&v->facts.sampling, v->allocators.items[allocator].kind)
                                            : 0;
}

/* What so many bytes of an allocation stand for. The site may be that of its free. */
__attribute__((always_inline)) static inline struct weight view_weigh(const struct view *v, uint32_t site, uint64_t id,
                                                                      uint64_t size_bytes)
{
    if (__builtin_expect(!v->facts.sampling.interval_bytes, true) || !view_interval(v, v->sites.items[site].allocator))
        return weight_exact(size_bytes);
    return sampling_weigh(&v->facts.sampling, id, size_bytes);
}

/* A fork lets another thread read blocks and chunks. It shares all else, which must not change until view_join(). */
void view_fork(const struct view *v, struct view *fork);
void view_join(struct view *v, struct view *fork);

void view_close(struct view *v); /* Accepts NULL. */

#endif
