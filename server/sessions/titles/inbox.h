/* inbox.h: one agent's messages, on their way from the loop to the thread that stores them. When too much waits here,
 * the loop stops reading the socket, and so the title slows down. It also acknowledges the agent's messages,
 * its goodbye, and the beginning of a snapshot. */
#ifndef HEAPWIRE_SERVER_SESSIONS_TITLES_INBOX_H
#define HEAPWIRE_SERVER_SESSIONS_TITLES_INBOX_H

#include <uv.h>

#include "proto/wire/end_cause.h"
#include "proto/wire/message_reader.h"
#include "server/sessions/titles/title_link.h"

struct inbox {
    struct title_link link;

    uv_mutex_t mutex;
    uv_cond_t arrived;
    struct raw_message *queue, **queue_end;
    size_t queued_bytes;
    size_t backlog_bytes; /* The part of that which came while the thread was held up, and counts for no limit. */
    bool paused, closed;
    uint64_t busy_since_ms;            /* When the thread last came for a message. 0 while it waits for one. */
    const struct raw_message *opening; /* The newest CaptureBegin or ModuleLoad, until it is stored. */
    size_t owed_receipts;              /* For the goodbyes that came meanwhile. */
    bool commits_goodbye;              /* The capture has a key, so the thread sends the receipt after a commit. */
    bool expects_counts;               /* The agent has a key, and takes silence for a dead link. */
    uint64_t acknowledged_count;

    /* Fixed once it is closed. */
    enum end_cause end_cause;
    struct heapwire_error detail; /* Of that cause, or empty. */

    /* The thread's: what it took last. */
    struct raw_message *taken;
    Heapwire__AgentMessage *unpacked;
};

int inbox_init(struct inbox *box, struct title_link link, struct heapwire_error *err);
void inbox_free(struct inbox *box);

/* The loop's side. */

/* Takes the message over. Returns true if the loop is to stop reading until link.resume_input() is called. */
bool inbox_put(struct inbox *box, struct raw_message *message);
void inbox_check_room(struct inbox *box); /* Call it now and then while the loop is not reading. */
bool inbox_has_key(struct inbox *box);
void inbox_repeat_count(struct inbox *box); /* Shows an agent that expects it that the link is alive. */
void inbox_close(struct inbox *box, enum end_cause cause, const struct heapwire_error *detail); /* That may be NULL. */

/* The thread's side. */

/* Waits a short while for the next message, and unpacks it. *out is NULL if none came, and *over is set if none ever
 * will. inbox_done() must follow, also after a failure, and releases the message. */
int inbox_take(struct inbox *box, const Heapwire__AgentMessage **out, bool *over, struct heapwire_error *err);
void inbox_done(struct inbox *box, bool is_stored);

/* Another capture begins or goes on, of which nothing has been acknowledged. */
void inbox_begin_capture(struct inbox *box, bool has_key);

/* For a capture with a key. The first sends nothing unless the count is new. */
void inbox_acknowledge(struct inbox *box, uint64_t count);
void inbox_send_receipt(struct inbox *box); /* For its goodbye. */

#endif
