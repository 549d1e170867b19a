/* taker.h: the collector's side of a capture's snapshots, as heapwire.proto describes them.
 * Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_INGEST_SNAPSHOT_TAKER_H
#define HEAPWIRE_SERVER_INGEST_SNAPSHOT_TAKER_H

#include "proto/wire/pool_list.h"
#include "server/ingest/model/model.h"
#include "server/ingest/names/resolver.h"
#include "server/ingest/write/reports.h"

typedef void taker_command_fn(void *context, const Heapwire__AgentCommand *command);

/* What became of the newest snapshot that a command has asked for. */
struct snapshot_outcome {
    uint32_t command;
    uint64_t number;              /* 0 if it failed, */
    struct heapwire_error reason; /* for this reason. */
};

struct taker {
    /* The capture fills in these, and zeroes the rest. */
    struct model *model;
    struct resolver *resolver;
    struct reports *reports;
    taker_command_fn *command;
    void *command_context;
    unsigned kinds;
    bool agent_takes_them, has_other_malloc, is_recorded;
    char pools[POOL_LIST_BYTES];

    struct open_snapshot *current; /* While one is under way. */
    bool may_misfit;               /* The next findings may be about the list of an earlier collector. */
    uint64_t begun_ms, count;
    uint32_t last_command;
    char commanded_pools[POOL_LIST_BYTES]; /* For the next one, */
    char current_pools[POOL_LIST_BYTES];   /* and what that was when the latest began. */
    struct snapshot_outcome outcome;
};

/* Takes any message about a snapshot. The definitions so far must be in the store. */
int taker_apply(struct taker *t, const Heapwire__AgentMessage *message, struct heapwire_error *err);

/* These tell the agent to take one, with room for a commit in between. It is over once `outcome.command` has reached
 * *command. */
int taker_prepare_order(struct taker *t, const Heapwire__SnapshotQuery *query, uint32_t *command,
                        struct heapwire_error *err);
void taker_send_order(const struct taker *t, uint32_t command);

/* Of the snapshot that is under way, or UINT64_MAX. */
uint64_t taker_held_position(const struct taker *t);

/* Passes all but the snapshot that is under way. To get that back, give its messages to taker_replay(). */
void taker_pass(struct taker *t, struct state_stream *s);
int taker_replay(struct taker *t, const Heapwire__AgentMessage *message, struct heapwire_error *err);

void taker_drop_current(struct taker *t);

#endif
