/* threads.h: the record that the agent keeps of each thread, with its lanes.
 *
 * Records are never freed, so any thread may walk the list. The sender passes that of an ended thread on to a new
 * one. */
#ifndef HEAPWIRE_AGENT_RECORD_THREADS_H
#define HEAPWIRE_AGENT_RECORD_THREADS_H

#include "agent/record/buffer.h"

enum thread_state { THREAD_TAKEN, THREAD_LIVE, THREAD_SPARE };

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
