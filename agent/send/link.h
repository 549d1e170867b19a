/* link.h: carries messages to the collector and commands back. If the collector resumes captures, the link keeps each
 * message of one until it is committed, and outlives its connections. redial.h makes those.
 * For the sender's thread, except where it says otherwise. */
#ifndef HEAPWIRE_AGENT_SEND_LINK_H
#define HEAPWIRE_AGENT_SEND_LINK_H

#include "agent/base/settings.h"
#include "heapwire.pb-c.h"

void link_init(const struct settings *settings, uint64_t backlog_bytes);
void link_forget(void); /* For a forked child: the connection is not its to close. */

/* The connection. */

enum link_result {
    LINK_PENDING,
    LINK_OPENED,
    LINK_RESUMED,     /* It is open, and the capture goes on. */
    LINK_NOT_RESUMED, /* It is open, but the collector will not have the capture back. */
    LINK_UNREACHABLE,
    LINK_BROKEN, /* These two are as in opening.h. */
    LINK_REFUSED,
};

/* Call the second until it is no longer pending. *why is set for the last four, and lasts until the next call here. */
void link_begin_opening(bool looks_up_name);
enum link_result link_go_on_opening(unsigned timeout_ms, const char **why);
bool link_is_opening(void);
bool link_is_open(void);
void link_close(void);

/* It keeps a capture, and is not open or has had no word from the collector for 0.6 s. Any thread may ask. */
bool link_is_down(void);

/* While that is on, a silent connection is given up after 2 s and not 5 s. */
void link_be_impatient(bool is_on);

bool link_stores_snapshots(void);
bool link_finds_functions(void); /* The last collector to welcome the agent answers questions about functions. */

/* The capture. */

/* Forgets the one before. Messages then wait in the backlog until the second call, which needs an open link. That fills
 * in what `begin` says of resuming, and sends it. It must last. */
void link_expect_capture(void);
void link_announce_capture(Heapwire__CaptureBegin *begin);
void link_end_capture(void); /* It is kept no longer, delivered or not. */

bool link_keeps_capture(void);  /* It will resume this one. Any thread may ask. */
bool link_takes_messages(void); /* What is sent may still arrive. */

/* Adds a message to the backlog, and sends what it can. It then takes as long as a slow collector makes it, but it does
 * not wait for a link that is down. */
void link_send(const Heapwire__AgentMessage *message);

#define LINK_MESSAGE(CASE, field, value)                                                                               \
    (&(Heapwire__AgentMessage){.base = PROTOBUF_C_MESSAGE_INIT(&heapwire__agent_message__descriptor),                  \
                               .message_case = HEAPWIRE__AGENT_MESSAGE__MESSAGE_##CASE,                                \
                               .field = (value)})
#define LINK_SEND(CASE, field, value) link_send(LINK_MESSAGE(CASE, field, value))

/* For a message without a number. It goes ahead of the backlog, on this connection or never. This does not wait. */
void link_send_ahead(const Heapwire__AgentMessage *message);

enum link_room {
    LINK_HAS_ROOM,
    LINK_HAS_RESERVE, /* The backlog has filled up while the link was down. The rest is for what must not be dropped. */
    LINK_HAS_NO_ROOM,
};
enum link_room link_room(void);

uint64_t link_session_id(void); /* 0 until the collector has told it. */

/* Delivered means committed, or just sent to a collector that does not resume. */
uint64_t link_message_count(void);
bool link_has_delivered(uint64_t message_count);
bool link_is_catching_up(void); /* With what an outage has left. */
bool link_has_unsent(void);     /* It is open, and has more to send. Any thread may ask. */

/* Sends and listens. Returns the next command, or NULL. It lasts until the next call. What arrived before the
 * connection broke is still returned. */
const Heapwire__AgentCommand *link_receive(unsigned timeout_ms);
void link_keep_received(void); /* That command lasts until another one is kept. */

uint64_t link_last_send_os_ns(void);

/* Any thread may call the next four. */
unsigned link_progress(void);    /* Changes whenever bytes move towards the collector, or are committed. */
uint64_t link_heard_os_ns(void); /* When the collector last spoke of a capture that is kept. */
uint64_t link_undelivered_events(void);
void link_hurry(bool is_on); /* While that is on, link_send() does not wait. */

void link_on_stall(void (*notice)(void)); /* Has that called now and then while a send waits. NULL for nothing. */

ProtobufCBinaryData link_text(const char *text);

#endif
