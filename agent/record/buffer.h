/* buffer.h: the bounded memory between the title's threads and the sender, and what happens when it is full.
 *
 * Each thread fills a chunk of its own, which does not count. Filled chunks count until the sender gives them back. */
#ifndef HEAPWIRE_AGENT_BUFFER_H
#define HEAPWIRE_AGENT_BUFFER_H

#include "agent/platform.h"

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

struct chunk {
    struct chunk *next; /* This and `end` are set when its thread moves on. */
    struct slot *end;
    _Atomic uint64_t next_spare;
    _Alignas(64) struct slot slots[CHUNK_SLOTS];
};

/* Also forgets the chunks in use, as a forked child must. */
void buffer_init(uint64_t limit_bytes, bool drop_when_full);

/* For the title's threads. */
struct chunk *buffer_first_chunk(void);      /* NULL if memory ran out. */
struct chunk *buffer_next_chunk(void);       /* Counts one as filled. NULL also when far past the limit. */
void buffer_keep_spare(struct chunk *chunk); /* Undoes buffer_first_chunk(). */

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
void buffer_blame_memory(void); /* The next loss is for want of memory, not of room. */

void buffer_wake_sender(void);

/* For the sender. */
void buffer_give_back(struct chunk *filled);
void buffer_let_threads_on(void); /* Ends waiting and dropping if enough was given back. */
bool buffer_take_loss(struct loss *out);
void buffer_sleep(uint64_t timeout_ns); /* Until there is a message's worth, or a wake since the last sleep. */

#endif
