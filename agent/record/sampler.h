/* sampler.h: decides which of the heap's allocations a sampled capture records.
 *
 * Each thread counts down the bytes to its next sample. The gaps are exponential, and such a gap has no memory. So an
 * allocation of s bytes is picked with the probability 1 - exp(-s / interval), whatever came before it, and a new gap
 * may be drawn at any moment that does not depend on the old one.
 *
 * Any thread may call these, except where it says otherwise. They use no floating point, and leave errno alone. */
#ifndef HEAPWIRE_AGENT_RECORD_SAMPLER_H
#define HEAPWIRE_AGENT_RECORD_SAMPLER_H

#include "agent/record/record.h"

/* Above its kinds, record_mode() has a number that no earlier sampled capture had, or 0 in an exact one. Until the
 * settings have been read it has the first, so that the process's first allocation is not taken for granted. */
enum { SAMPLER_NUMBER_UNIT = KIND_ALL + 1, SAMPLER_UNPREPARED = SAMPLER_NUMBER_UNIT };

/* For the sender, before each capture and while none runs. An interval of 0 makes it exact. With a seed other than 0,
 * the same calls give the same sample, but a forked child's is always its own. */
void sampler_begin(uint64_t interval_bytes, uint64_t seed, bool is_forked);
unsigned sampler_number(void); /* For record_switch(). */

PLATFORM_INLINE bool sampler_is_on(void)
{
    return record_mode() >= SAMPLER_NUMBER_UNIT;
}

/* Whether the thread's countdown is for the capture of this mode, which is not 0, and the call is inside no other. */
PLATFORM_INLINE bool sampler_is_current(unsigned mode)
{
    const struct platform_local *local = platform_local();
    return PLATFORM_LIKELY(local->sampler.mode == mode) && PLATFORM_LIKELY(local->heap_state == HEAP_TITLE);
}

/* The quick way to rule an allocation out, while the countdown is current. It counts the bytes. False tells something
 * of the gap, so sampler_picks() must follow for the same size, or else sampler_drop_gap(). */
PLATFORM_INLINE bool sampler_count_down(uint64_t size_bytes)
{
    struct platform_local *local = platform_local();
    if (!PLATFORM_LIKELY(size_bytes - 1 < local->sampler.gap_bytes)) return false;
    local->sampler.gap_bytes -= size_bytes;
    return true;
}

PLATFORM_INLINE bool sampler_skips(unsigned mode, uint64_t size_bytes)
{
    return sampler_is_current(mode) && sampler_count_down(size_bytes);
}

PLATFORM_INLINE void sampler_drop_gap(void)
{
    platform_local()->sampler.mode = 0;
}

bool sampler_picks(uint64_t size_bytes); /* True if the capture has turned out to be exact. */

/* Makes the countdown current if it can. A thread that only frees needs that for its quick way. */
void sampler_join(void);

/* Call it when the loader allocates. The stack walk learns of unloads from such calls, and a sample leaves them out. */
void sampler_note_loader(void);

#endif
