/* capture.h: one capture, from switching the hooks on to its goodbye. For the sender's thread, once there is one. */
#ifndef HEAPWIRE_AGENT_SEND_CAPTURE_H
#define HEAPWIRE_AGENT_SEND_CAPTURE_H

#include "agent/base/settings.h"
#include "heapwire.pb-c.h"

/* When the agent's further parts get to send what they have to say about a capture. It can end more than once. */
enum capture_moment {
    CAPTURE_BEGINS,
    CAPTURE_NEEDS_HOOKS, /* Right after it has begun, if the command that began it named some. */
    CAPTURE_GOES_ON,
    CAPTURE_ENDS,
};
typedef void capture_reporter(enum capture_moment moment);

/* Threads record from here on. It needs no link, so that nothing is missed while the first connection is made. */
void capture_begin(unsigned kinds, capture_reporter *report /* Or NULL. */);
bool capture_has(unsigned kinds); /* Any of them. */

/* Tells the collector of it. Fills in the kinds of `begin`, which must last. */
void capture_announce(Heapwire__CaptureBegin *begin);

/* Sends a message's worth of what is ready. Returns whether more is ready. While the backlog is full in an outage, it
 * has the title's threads drop their events. */
bool capture_pump(void);

void capture_send_notice(const char *text, bool calls_unseen); /* For a reporter. It holds for this capture alone. */

void capture_flush(void);       /* Sends everything up to now. */
uint64_t capture_time_ns(void); /* Later than all that has been sent. */

/* The capture's clock has stood still for so long, since the last flush or shortly before. */
void capture_leave_out_time(uint64_t duration_ns);

/* Sends everything up to now, then the goodbye, whose time it fills in. Threads go on recording. */
void capture_say_goodbye(Heapwire__Goodbye *goodbye);
void capture_take_back_goodbye(void);

void capture_send_heartbeat(void);

/* Stops the recording and throws away what was not sent. */
void capture_end(void);

#endif
