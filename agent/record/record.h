/* record.h: the recording path, which hooks and the API inline.
 *
 * What gains memory is recorded after the real call, and what gives it up before. Either is published before another
 * thread can act on that address, so the sender needs nothing more to keep them in order: an event that it finds only
 * after sending a later time is moved up to that time, which still lies within its call.
 *
 * A call that gives up memory but can fail must be stamped before and published after. It takes a hold in between,
 * which keeps the sender from passing the stamp. Nothing here changes errno. */
#ifndef HEAPWIRE_AGENT_RECORD_RECORD_H
#define HEAPWIRE_AGENT_RECORD_RECORD_H

#include "agent/base/settings.h"
#include "agent/record/stamp.h"
#include "agent/record/threads.h"
#include "agent/stack/stack.h"
#include "heapwire.pb-c.h"

#define CALLER ((struct caller){PLATFORM_CALLER()})

/* The kinds being captured, and above them what sampler.h puts there. All are on until platform_prepare() has run, so
 * that the first call finds its way there. A port may move the word to memory that a forked child sees as zeros. */
extern PLATFORM_HIDDEN atomic_uint *record_kinds;
extern PLATFORM_HIDDEN bool record_free_stacks;
/* The capture began late, so a heap free is to carry the block's size: the collector may not have seen it made. */
extern PLATFORM_HIDDEN bool record_free_sizes;

PLATFORM_INLINE unsigned record_mode(void)
{
    return atomic_load_explicit(record_kinds, memory_order_relaxed);
}

PLATFORM_INLINE bool record_wants(unsigned kinds)
{
    return record_mode() & kinds;
}

PLATFORM_COLD struct lane *record_open_slowly(unsigned kinds, unsigned slot_count);

/* A lane with room for that many slots, to be closed again. If there is none, call record_lose() for the events. */
PLATFORM_INLINE struct lane *record_open(unsigned kinds, unsigned slot_count)
{
    struct lane *lane = platform_local()->lane;
    if (PLATFORM_LIKELY(lane && !lane->busy)) {
        lane->busy = true;
        atomic_signal_fence(memory_order_seq_cst);
        struct slot *cursor = atomic_load_explicit(&lane->cursor, memory_order_relaxed);
        if (PLATFORM_LIKELY((uintptr_t)cursor + slot_count * sizeof *cursor <= (uintptr_t)lane->limit)) return lane;
        lane->busy = false;
    }
    return record_open_slowly(kinds, slot_count);
}

PLATFORM_COLD void record_lose(unsigned kinds, unsigned event_count);

PLATFORM_INLINE uint32_t record_stack(struct lane *lane, struct caller caller)
{
    return stack_capture(lane->stacks, caller.return_address, caller.stack_pointer, caller.frame_pointer);
}

PLATFORM_INLINE uint32_t record_free_stack(struct lane *lane, struct caller caller)
{
    return PLATFORM_LIKELY(record_free_stacks) ? record_stack(lane, caller) : 0;
}

/* A size of 0 is one that is not known. */
PLATFORM_INLINE struct event record_sized_heap_free(uintptr_t address, uint64_t size_bytes)
{
    return (struct event){.kind = EVENT(HEAP_FREE), .address = address, .extra_count = 1, .extras = {size_bytes}};
}

PLATFORM_INLINE void record_close(struct lane *lane)
{
    atomic_signal_fence(memory_order_seq_cst);
    lane->busy = false;
}

/* While the gate is closed, threads wait before they take a hold, so that a moment comes at which none has one. */
extern PLATFORM_HIDDEN atomic_uint record_gate;
void record_close_gate(bool is_closed);
PLATFORM_COLD void record_wait_at_gate(const struct lane *lane);

/* Returns the stamp. Close the lane with record_release(). */
PLATFORM_INLINE uint64_t record_hold(struct lane *lane)
{
    if (!PLATFORM_LIKELY(!atomic_load_explicit(&record_gate, memory_order_relaxed))) record_wait_at_gate(lane);
    uint64_t ticks = stamp_take(lane);
    atomic_store_explicit(&lane->hold_ticks, ticks, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    return ticks;
}

PLATFORM_INLINE void record_release(struct lane *lane)
{
    atomic_store_explicit(&lane->hold_ticks, 0, memory_order_release);
    record_close(lane);
}

/* A call that gives memory up if it succeeds, between its stamp and its result. */
struct attempt {
    struct lane *lane;
    uint64_t ticks;
    struct event event;
};

PLATFORM_INLINE struct attempt record_begin_attempt(unsigned kinds, struct caller caller, struct event event)
{
    struct attempt attempt = {.lane = record_open(kinds, 2), .event = event};
    if (!attempt.lane) return attempt;
    attempt.event.stack =
        wire_is_release(event.kind) ? record_free_stack(attempt.lane, caller) : record_stack(attempt.lane, caller);
    attempt.ticks = record_hold(attempt.lane);
    return attempt;
}

PLATFORM_INLINE void record_end_attempt(unsigned kinds, const struct attempt *attempt, bool succeeded)
{
    if (attempt->lane) {
        if (succeeded) buffer_put(attempt->lane, attempt->ticks, attempt->event);
        record_release(attempt->lane);
    } else if (succeeded) {
        record_lose(kinds, 1);
    }
}

/* Records one event now, with the caller's stack. False if it is lost. */
PLATFORM_INLINE bool record_event(unsigned kinds, struct caller caller, struct event event)
{
    struct lane *lane = record_open(kinds, event.extra_count ? 2 : 1);
    if (!PLATFORM_LIKELY(lane)) {
        record_lose(kinds, 1);
        return false;
    }
    /* Reading the counter may wait for all earlier work. Done first, it lets the walk's cache misses overlap with what
     * the title does next. */
    uint64_t ticks = stamp_take(lane);
    event.stack = wire_is_release(event.kind) ? record_free_stack(lane, caller) : record_stack(lane, caller);
    buffer_put(lane, ticks, event);
    record_close(lane);
    return true;
}

#define FAILED_IN(name) HEAPWIRE__FAILED_ALLOCATOR__FAILED_##name

/* These three are kept while other events are dropped. `key` is the custom allocator's id, a heap's handle, or 0. The
 * caller has asked record_wants(). */
PLATFORM_COLD void record_failure(Heapwire__FailedAllocator allocator, uint64_t key, uint64_t size_bytes,
                                  const struct caller *caller);
void record_mark(const char *name, size_t size_bytes);
void record_game_frame(void);

/* Begins to capture these kinds, or with 0 ends it. */
void record_switch(unsigned kinds);

/* For a thread that will not return to the calls that it has under way, as after a crash in one. */
void record_abandon_holds(void);

#endif
