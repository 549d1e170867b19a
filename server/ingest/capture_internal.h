/* capture_internal.h: what the files behind capture.h share. */
#ifndef HEAPWIRE_SERVER_INGEST_CAPTURE_INTERNAL_H
#define HEAPWIRE_SERVER_INGEST_CAPTURE_INTERNAL_H

#include <uv.h>

#include "server/hooks/inspector.h"
#include "server/ingest/capture.h"
#include "server/ingest/decode/batch.h"
#include "server/ingest/decode/definitions.h"
#include "server/ingest/fold/keeper.h"
#include "server/ingest/resume/base.h"
#include "server/ingest/resume/catalog.h"
#include "server/ingest/state/receipts.h"
#include "server/ingest/write/disk_room.h"
#include "server/ingest/write/reports.h"
#include "server/ingest/write/spare_space.h"

struct capture {
    /* The ingest thread would win a plain mutex back at once, every time. Whoever waits for `mutex` holds `turn`. */
    uv_mutex_t turn, mutex;
    struct store *store;
    struct spare_space spare_space;
    struct disk_room disk_room;
    uint64_t max_file_bytes, max_memory_bytes;

    uv_rwlock_t resolver_use; /* Held for writing to close it. */
    struct resolver *resolver;
    struct inspector *inspector;
    bool captures_heap;

    struct model model;
    struct definitions definitions;
    struct batch batch;
    struct reports reports;
    struct taker taker;
    struct keeper *keeper;
    uint64_t fold_count; /* Of the chances that the keeper has had. */

    /* For a capture with a key. */
    bool has_key, stop_wanted;
    struct receipts receipts;
    struct catalog_extent saved_catalog;
    struct base base;
    struct state_stream modules, snapshot;

    uint64_t committed_at_ns;
    bool uncommitted, ended, told_of_unknown_events;
    struct heapwire_error failure; /* Set when memory and the store may no longer agree. */
};

static inline void lock(struct capture *c)
{
    uv_mutex_lock(&c->turn);
    uv_mutex_lock(&c->mutex);
    uv_mutex_unlock(&c->turn);
}

static inline void unlock(struct capture *c)
{
    uv_mutex_unlock(&c->mutex);
}

/* In capture_apply.c: stores the warnings about hooks that are ready. */
int capture_collect_warnings(struct capture *c, struct heapwire_error *err);

/* The rest are in capture_state.c, and do nothing for a capture without a key. */

/* Takes note of a message that has been applied. */
void capture_state_note(struct capture *c, const Heapwire__AgentMessage *message);

/* For a capture that is flushed, and about to commit. */
int capture_state_save(struct capture *c, struct heapwire_error *err);

/* For one that has just been started on a file that has been recorded to before. */
int capture_state_restore(struct capture *c, const struct capture_options *options, struct heapwire_error *err);

#endif
