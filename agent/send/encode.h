/* encode.h: packs slots into the columns of an Events message, and sends that. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_ENCODE_H
#define HEAPWIRE_AGENT_SEND_ENCODE_H

#include "agent/record/buffer.h"
#include "agent/send/timeline.h"

/* What a message should hold at most, and what it can. */
enum { ENCODE_SLOTS = 32 << 10, ENCODE_MAX_SLOTS = ENCODE_SLOTS + 2 * CHUNK_SLOTS };

bool encode_init(void); /* False if memory ran out. */

/* Begins a message for events from before that time. It has a run of events for each thread that has any. */
void encode_begin(const struct timeline *line, uint64_t before_ticks);

/* Adds slots from lane->read up to `end` to the run, and advances lane->read. It may stop early, so call it again while
 * events from before that time remain. */
void encode_span(struct lane *lane, const struct slot *end);

void encode_end_run(uint32_t thread_id); /* The next one begins. */
void encode_send(void);                  /* Sends nothing if there was no run. */

#endif
