/* capture.h: turns one capture's messages into a session file. They pass through decode/, model/ and write/, while
 * names/ looks up their code addresses.
 *
 * Threads: calls wait on disk, so none belongs on the loop. One thread at a time calls those from
 * capture_apply() to capture_want_stop(), and capture_end(). Any thread may call the others, up to capture_close(). */
#ifndef HEAPWIRE_SERVER_INGEST_CAPTURE_H
#define HEAPWIRE_SERVER_INGEST_CAPTURE_H

#include "heapwire.pb-c.h"
#include "proto/base/keep.h"
#include "proto/wire/end_cause.h"
#include "server/ingest/model/census.h"
#include "server/ingest/names/resolver.h"
#include "server/ingest/snapshot/taker.h"
#include "server/ingest/state/delivery.h"
#include "server/store/survivors.h"

struct capture;

struct capture_options {
    const char *path; /* A file that the caller has locked. It is absent unless `stored` is set. */
    uint64_t session_id;
    const Heapwire__Process *process;
    const Heapwire__CaptureBegin *begin;
    struct symbol_dirs symbol_dirs; /* Borrowed until capture_close(). The rest is copied. */
    uint64_t max_file_bytes;        /* 0 for no limit. */
    uint64_t max_memory_bytes;      /* For the live blocks and the stacks. 0 for the default. */
    struct keep keep;               /* Unless `begin` has its own. */
    taker_command_fn *command;      /* Sends one to the agent, from any thread. NULL if none listens. */
    void *command_context;
    uint32_t block_records; /* Up to BLOCK_RECORDS, and 0 for that. Tests get many blocks from few events. */

    /* To go on with a session that is in the file, also one that has ended: its row, whose `begin` is the one above.
     * `progress` is then called often, and its failure ends the attempt. A failure leaves the session as it was. */
    const struct delivery *stored;
    int (*progress)(void *context, struct heapwire_error *err);
    void *progress_context;
};

/* On success the caller owns *out and releases it with capture_close(). */
int capture_open(const struct capture_options *options, struct capture **out, struct heapwire_error *err);
void capture_close(struct capture *c); /* Accepts NULL. */

/* Takes any message of the capture after its CaptureBegin, and trusts none of it. After a failure, end the capture. */
int capture_apply(struct capture *c, const Heapwire__AgentMessage *message, struct heapwire_error *err);

/* Commits what has waited for half a second, or what the agent needs acknowledged. Call it after each message, and at
 * least every CAPTURE_TICK_MS. It is cheap when there is nothing to do, and fails as capture_apply() does. */
enum { CAPTURE_TICK_MS = 200 };
int capture_tick(struct capture *c, struct heapwire_error *err);
int capture_commit_now(struct capture *c, struct heapwire_error *err);

/* Of a capture with a key: how many messages have been applied, and how many of those the agent may forget. */
struct capture_counts {
    uint64_t applied, acknowledged;
};
struct capture_counts capture_count_messages(const struct capture *c);

/* Whether the agent has said goodbye, with no events since, and whether that was because it has stopped capturing. */
bool capture_has_goodbye(const struct capture *c);
bool capture_has_stopped(const struct capture *c);

/* Replaces `command` of the options. */
void capture_set_link(struct capture *c, taker_command_fn *command, void *context);

/* Notes in the file that the title is to be told to stop, should it come back. */
void capture_want_stop(struct capture *c);

/* Waits until the disk has the new name. */
int capture_rename(struct capture *c, const char *name, struct heapwire_error *err);

/* Has the title take a snapshot, and gives its number once it is stored. `waiting` is as in resolver.h. */
int capture_take_snapshot(struct capture *c, const Heapwire__SnapshotQuery *query, resolver_waiting_fn *waiting,
                          void *context, uint64_t *number, struct heapwire_error *err);

/* A title goes on before its snapshot is stored. This waits for that, so that whoever hears from it finds it there. */
int capture_await_snapshot(struct capture *c, resolver_waiting_fn *waiting, void *context, struct heapwire_error *err);

/* True once it cannot go on. capture_pause() then fails until the capture has ended. */
bool capture_has_failed(struct capture *c);

/* Brings the store up to date, though not committed, and keeps it so until capture_resume(). That must follow also
 * after a failure. */
int capture_pause(struct capture *c, bool *has_ended, struct heapwire_error *err);
void capture_resume(struct capture *c);
struct store *capture_store(const struct capture *c);

/* For a paused capture that has not ended. */
int capture_commit(struct capture *c, struct heapwire_error *err);
size_t capture_count_sites(const struct capture *c);

/* Notes the moment of a paused capture that has not ended. capture_end_census() must follow. */
struct capture_census {
    struct census census;
    uint64_t fold_count;
};
void capture_begin_census(struct capture *c, struct capture_census *out);

/* For a capture that is not paused. It tells whether the capture has since ended, or may have folded something. */
bool capture_has_moved_on(struct capture *c, const struct capture_census *census);

/* Likewise. Unless `out` is NULL, it fills that empty set with what was live at the moment, and holds up the capture
 * only briefly at a time. It returns CAPTURE_HAS_ENDED if the end has come in between. */
enum { CAPTURE_HAS_ENDED = 1 };
int capture_end_census(struct capture *c, struct capture_census *census, struct survivors *out,
                       struct heapwire_error *err);

/* For a paused capture: the same at once. */
int capture_copy_survivors(const struct capture *c, struct survivors *out, struct heapwire_error *err);

/* The first half of finish_capture(). It commits the last events and the cause, begins another transaction, and fills
 * the empty set with what is still live. It leaves the capture paused, also after a failure. */
int capture_end(struct capture *c, enum end_cause cause, const char *detail, struct survivors *survivors,
                struct heapwire_error *err);
void capture_release_spare_space(struct capture *c);

/* As those of resolver.h. The last two do not wait, so the loop may call them. */
int capture_wait_for_symbols(struct capture *c, struct heapwire_error *err);
int capture_await_symbols(struct capture *c, resolver_waiting_fn *waiting, void *context, struct heapwire_error *err);
bool capture_describe_download(struct capture *c, char activity[SYMBOLS_ACTIVITY_BYTES]);
void capture_stop_downloads(struct capture *c);

#endif
