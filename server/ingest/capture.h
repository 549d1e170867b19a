/* capture.h: turns one capture's messages into a session file.
 *
 * Threads: calls wait on disk, so none belongs on the loop. One thread calls capture_apply(), capture_tick() and
 * capture_finish(). Any thread may call the others, up to capture_close(). */
#ifndef HEAPWIRE_SERVER_INGEST_CAPTURE_H
#define HEAPWIRE_SERVER_INGEST_CAPTURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "heapwire.pb-c.h"
#include "proto/base/error.h"
#include "server/symbols/symbols.h"

struct capture;
struct view;

struct capture_options {
    const char *path; /* A file that is absent, and that the caller has locked. */
    uint64_t session_id;
    const Heapwire__Process *process;
    const Heapwire__CaptureBegin *begin;
    const char *const *symbol_dirs; /* Borrowed until capture_close(). The rest is copied. */
    size_t symbol_dir_count;
    uint64_t max_file_bytes;   /* 0 for no limit. */
    uint64_t max_memory_bytes; /* For the live blocks and the stacks. 0 for the default. */
};

/* On success the caller owns *out and releases it with capture_close(). */
int capture_open(const struct capture_options *options, struct capture **out, struct heapwire_error *err);

/* Takes any message of the capture after its CaptureBegin, and trusts none of it. After a failure, finish the capture
 * with "protocol_error" (HEAPWIRE_EPROTO), "limit" (HEAPWIRE_ELIMIT) or "storage_error" (any other). */
int capture_apply(struct capture *c, const Heapwire__AgentMessage *message, struct heapwire_error *err);

/* Commits what has waited for half a second. Call it at least every CAPTURE_TICK_MS, busy or idle. It is cheap when
 * there is nothing to do, and fails as capture_apply() does. */
enum { CAPTURE_TICK_MS = 200 };
int capture_tick(struct capture *c, struct heapwire_error *err);

/* Ends the session and leaves one self-contained file. If the agent's last word was a goodbye, that is the cause.
 * Otherwise cause is one of Session.end_cause, and detail (or NULL) goes into the session's warning. */
int capture_finish(struct capture *c, const char *cause, const char *detail, struct heapwire_error *err);

/* The session as of now, also after capture_finish(). Release it with view_close(), before or after capture_close(). */
int capture_view(struct capture *c, struct view **out, struct heapwire_error *err);

/* As capture_view(), but it commits, and gives the view a connection that shows the plain tables as of its moment. */
int capture_snapshot(struct capture *c, struct view **out, struct heapwire_error *err);

/* As capture_view(), but good only for view_summary() and `info`. It does not copy the live blocks or wait for symbols.
 */
int capture_peek(struct capture *c, struct view **out, struct heapwire_error *err);

/* Waits for the symbols that a view would wait for, but calls `waiting` meanwhile, and fails if that does. */
typedef int capture_waiting_fn(void *context, const char *activity, struct heapwire_error *err);
int capture_await_symbols(struct capture *c, capture_waiting_fn *waiting, void *context, struct heapwire_error *err);

/* As those of resolver.h. Neither waits, so the loop may call them. */
bool capture_describe_download(struct capture *c, char activity[SYMBOLS_ACTIVITY_BYTES]);
void capture_stop_downloads(struct capture *c);

/* True once it cannot go on. Views then fail until capture_finish() has put the file in order. */
bool capture_has_failed(struct capture *c);

/* Waits until the disk has the new name. */
int capture_rename(struct capture *c, const char *name, struct heapwire_error *err);

void capture_close(struct capture *c); /* Accepts NULL. */

#endif
