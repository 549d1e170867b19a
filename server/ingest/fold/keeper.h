/* keeper.h: holds a live session to its --keep. It decides when to fold, and how much.
 * Threads: the capture's lock guards it. Every call but keeper_open() accepts NULL, for a session that keeps all. */
#ifndef HEAPWIRE_SERVER_INGEST_FOLD_KEEPER_H
#define HEAPWIRE_SERVER_INGEST_FOLD_KEEPER_H

#include "heapwire.pb-c.h"
#include "proto/base/keep.h"
#include "server/ingest/write/recorder.h"

struct keeper;

/* What the agent asks for, or else the collector's own. Fails if the agent's text is bad. */
int keeper_choose(const Heapwire__CaptureBegin *begin, struct keep fallback, struct keep *out,
                  struct heapwire_error *err);

/* Call it on a recording store before its first transaction. A file that has a window goes on with that, whatever
 * `keep` is. *out is NULL if there is nothing to do. The store is borrowed until keeper_close(). */
int keeper_open(struct store *s, struct keep keep, uint64_t page_bytes, struct keeper **out,
                struct heapwire_error *err);
void keeper_close(struct keeper *k);

/* Whether so much has been written, or so much of the session's time has passed, that a commit should not wait. */
bool keeper_is_due(const struct keeper *k, uint64_t now_ns);

struct keeper_facts {
    uint64_t now_ns;
    uint64_t held_position; /* Of a snapshot that is under way, or UINT64_MAX. */
    uint64_t model_bytes;   /* Tells how much the session's end will write. */
};

/* Folds what is due. Call it when the store is up to date, and then commit. */
int keeper_advance(struct keeper *k, struct recorder *r, struct keeper_facts facts, struct heapwire_error *err);

#endif
