/* encode.h: turns the lanes' slots into the columns of an Events message. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_ENCODE_H
#define HEAPWIRE_AGENT_ENCODE_H

#include "agent/clock.h"
#include "heapwire.pb-c.h"

/* What a message should hold at most. A somewhat larger one is still taken whole. */
enum { ENCODE_SLOTS = 32 << 10 };

bool encode_init(void); /* False if memory ran out. */

/* Consumes the visible events before that time, and returns false if it had to leave some. The message points into
 * memory that the next call reuses. */
bool encode_events(const struct timeline *line, uint64_t before_ticks, Heapwire__Events *out);

#endif
