/* buffer.h: the bounded memory between the title's threads and the sender, and what happens when it is full.
 *
 * Each thread writes to a lane, which is a list of chunks. The chunk that it is filling does not count against the
 * limit. Filled ones count until the sender has read them. */
#ifndef HEAPWIRE_AGENT_RECORD_BUFFER_H
#define HEAPWIRE_AGENT_RECORD_BUFFER_H

#include "agent/platform.h"
#include "proto/wire/wire.h"

enum { SLOT_PAYLOAD_BYTES = 24, SLOT_EXTRAS = 3, CHUNK_BYTES = 32 << 10, CHUNK_SLOTS = 1022 };

/* An event is one slot, and then `more` slots with its extras or its text. All have its ticks. */
struct slot {
    uint64_t ticks;
    union {
        struct {
            uint64_t address, size_bytes;
            uint32_t stack;
            uint16_t kind; /* A byte of EventRun.kinds. */
            uint16_t more;
        };
        uint64_t extras[SLOT_EXTRAS];
        char text[SLOT_PAYLOAD_BYTES];
    };
};

struct lane_chunk {
    struct lane_chunk *next; /* This and `end` are set when its thread moves on. */
    struct slot *end;
    _Atomic uint64_t next_spare;
    _Alignas(64) struct slot slots[CHUNK_SLOTS];
};

/* A queue of events with one writer and one reader. A thread has one, and a further one for each level of calls that
 * begin while it records another: from a signal handler, or an allocator's mmap inside realloc. */
struct lane {
    _Atomic(struct slot *) cursor; /* Everything before it is published. */
    struct slot *limit;            /* Of the quick way. It can be short of the chunk's end. */
    struct stack_cache *stacks;
    volatile bool busy;
    _Atomic uint64_t hold_ticks; /* The stamp of an event that is yet to be published, or 0. */
    struct lane_chunk *chunk;
    _Atomic(struct lane *) nested;
    uint64_t resized_block, resized_owner; /* The sampled block of a realloc that is under way, or 0. */

    /* The sender's. */
    _Alignas(64) struct lane_chunk *read_chunk;
    const struct slot *read;
    const struct slot *visible; /* The cursor when the sender last looked. */
    uint64_t read_ticks;        /* Of the last event read. */
    uint64_t seen_hold_ticks, seen_hold_os_ns;
    unsigned seen_hold_count;
};

/* An event with extras takes two slots. */
struct event {
    unsigned kind;
    uint32_t stack;
    uint64_t address, size_bytes;
    unsigned extra_count;
    uint64_t extras[SLOT_EXTRAS];
};

/* Writes the event and publishes it. The lane has room: see record_open(). */
PLATFORM_INLINE void buffer_put(struct lane *lane, uint64_t ticks, struct event event)
{
    struct slot *slot = atomic_load_explicit(&lane->cursor, memory_order_relaxed);
    /* The sender read this memory last, on another core. */
    platform_prefetch_for_write((uintptr_t)slot + 8 * sizeof *slot);
    slot->ticks = ticks;
    slot->address = event.address;
    slot->size_bytes = event.size_bytes;
    slot->stack = event.stack;
    slot->kind = (uint16_t)(event.kind | event.extra_count << WIRE_KIND_BITS);
    slot->more = event.extra_count != 0;
    if (event.extra_count) {
        (++slot)->ticks = ticks;
        for (int i = 0; i < SLOT_EXTRAS; i++) slot->extras[i] = event.extras[i];
    }
    atomic_store_explicit(&lane->cursor, slot + 1, memory_order_release);
}

/* Also forgets the chunks in use, as a forked child must. */
void buffer_init(uint64_t limit_bytes, bool drop_when_full);

/* For the title's threads. */
struct lane_chunk *buffer_first_chunk(void);      /* NULL if memory ran out. */
struct lane_chunk *buffer_next_chunk(void);       /* Counts one as filled. NULL also when far past the limit. */
void buffer_keep_spare(struct lane_chunk *chunk); /* Undoes buffer_first_chunk(). */

/* Call before buffer_next_chunk(). If the buffer is full, waits until it has drained by half or begins to drop. Returns
 * the nanoseconds waited. */
uint64_t buffer_wait_for_room(void);
bool buffer_is_dropping(void);

/* The chunks that are filled by now count no longer. For a port whose sender cannot run until the caller goes on. */
void buffer_grow(void);

/* Events that were not recorded, with times on the OS clock. */
struct loss {
    uint64_t event_count, from_os_ns, to_os_ns;
    bool out_of_memory;
};
void buffer_lose(unsigned event_count);
void buffer_blame_memory(void); /* Losses are for want of memory, until the buffer is next full. */

void buffer_wake_sender(void);

/* For the sender. */
const struct slot *buffer_visible_end(const struct lane *lane, const struct lane_chunk *chunk);
/* The end of the lane's next visible slots that lie in one chunk. To consume some, advance lane->read. Chunks that have
 * been consumed are given back. */
const struct slot *buffer_next_span(struct lane *lane);
void buffer_let_threads_on(void);           /* Ends waiting and dropping if enough was given back. */
void buffer_force_dropping(bool is_forced); /* While that is on, events are dropped as if the buffer were full. */
bool buffer_has_plenty(void);               /* As much as wakes the sender. */
bool buffer_take_loss(struct loss *out);
void buffer_sleep(uint64_t timeout_ns); /* Until there is a message's worth, or a wake since the last sleep. */

#endif
