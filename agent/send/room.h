/* room.h: decides how far the backlog may grow. A slow collector gets a quarter of it, so that the rest is still free
 * when the link goes down. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_ROOM_H
#define HEAPWIRE_AGENT_SEND_ROOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With `is_greedy`, a slow collector gets all of it. */
void room_init(uint64_t limit_bytes, bool is_greedy);
uint64_t room_limit_bytes(void);

bool room_is_full(void);    /* But for the reserve, which is the last eighth. */
bool room_is_used_up(void); /* The reserve too. */
bool room_has_recovered(void);

/* Whether more is unsent than a slow collector gets. After an outage that is what the outage left, and it shrinks as
 * the link catches up. So a title waits only if it outruns the link. */
bool room_is_ahead_of_link(void);
bool room_has_lead(void);    /* Some of that is left. */
void room_note_outage(void); /* For each message that is added during one. */
void room_note_sent(size_t size_bytes);

bool room_wants_compression(bool is_link_down);

#endif
