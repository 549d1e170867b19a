/* sender_state.h: what sender.c shares with breaks.c. Threads: the sender's. */
#ifndef HEAPWIRE_AGENT_SEND_SENDER_STATE_H
#define HEAPWIRE_AGENT_SEND_SENDER_STATE_H

#include "agent/send/patience.h"
#include "agent/send/sender.h"

enum { BUSY_POLL_MS = 50, LINK_POLL_MS = 2 };

extern struct sender_state {
    struct sender_setup setup;
    unsigned kinds; /* Of the capture that runs or is to go on after a break. 0 while the title waits. */
    uint64_t session_id;
    unsigned early_break_count;
    bool is_announced;        /* The link has the capture's beginning. */
    bool is_closing;          /* The capture has stopped, and its goodbye is yet to be delivered. */
    struct patience patience; /* With that. */
    bool stop_asked, can_encode, is_connected, has_told_of_outage, is_hopeless;
    bool is_over, has_stopped;
} sender_state;

void sender_end_capture(void);
void sender_end_closing(bool is_delivered);
void sender_note_session(uint64_t id);
void sender_obey_commands(unsigned timeout_ms); /* It waits that long for the first. */

#endif
