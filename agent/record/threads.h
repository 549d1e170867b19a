/* threads.h: the record that the agent keeps of each thread, and the lanes through which its events reach the sender.
 *
 * Records are never freed, so any thread may walk the list. The sender passes that of an ended thread on to a new one.
 */
#ifndef HEAPWIRE_AGENT_THREADS_H
#define HEAPWIRE_AGENT_THREADS_H

#include "agent/buffer.h"

/* A queue of events with one writer and one reader. A thread has one, and a further one for each level of calls that
 * begin while it records another: from a signal handler, or an allocator's mmap inside realloc. */
struct lane {
    _Atomic(struct slot *) cursor; /* Everything before it is published. */
    struct slot *limit;            /* Of the quick way. It can be short of the chunk's end. */
    struct stack_cache *stacks;
    volatile bool busy;
    _Atomic uint64_t hold_ticks; /* The stamp of an event that is yet to be published, or 0. */
    struct chunk *chunk;
    _Atomic(struct lane *) nested;

    /* The sender's. */
    _Alignas(64) struct chunk *read_chunk;
    const struct slot *read;
    const struct slot *visible; /* The cursor at the last survey. */
    uint64_t read_ticks;        /* Of the last event read. */
    uint64_t seen_hold_ticks, seen_hold_os_ns;
    unsigned seen_hold_count;
};

enum thread_state { THREAD_CLAIMED, THREAD_LIVE, THREAD_SPARE };

struct thread {
    struct lane lane;
    struct thread *next;
    _Atomic enum thread_state state;
    uint32_t id;
    struct platform_thread os;
    atomic_uint name_version;

    /* The sender's. */
    unsigned age_rounds, sent_name_version;
    bool in_capture; /* It has had an event in this capture. */
};

struct thread *threads_first(void);

/* Gives the calling thread a record. NULL if memory ran out. */
struct thread *threads_attach(void);

/* The next lane of the calling thread, made if need be. NULL if memory ran out. */
struct lane *threads_nested_lane(struct lane *outer);

void threads_rename(uint64_t os_id, const char *name);

/* For a forked child, in which only the calling thread lives on. */
void threads_forget_all(void);

#endif
