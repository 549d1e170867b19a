/* redial.h: opens the link again and again, at a gentle pace. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_REDIAL_H
#define HEAPWIRE_AGENT_SEND_REDIAL_H

#include "agent/send/link.h"

void redial_init(uint64_t lane_bytes); /* What the title's threads can record while the sender is held up. */

/* For a link that is not open: one step of an attempt, if one is due. It does not wait for one to be due. An urgent
 * one is due sooner. */
enum link_result redial(unsigned timeout_ms, bool is_urgent, const char **why);

void redial_note_break(void);    /* A link that was open has closed. */
uint64_t redial_outage_ns(void); /* Since then, or since the first of several breaks in quick succession. */

#endif
