/* random_session.h: makes up a session, as a script to record and as plain lists of what happens in it.
 * Marks and game frames never share their time with another event, so the lists can be read by time alone. */
#ifndef HEAPWIRE_TESTS_SERVER_QUERY_RANDOM_SESSION_H
#define HEAPWIRE_TESTS_SERVER_QUERY_RANDOM_SESSION_H

#include "tests/server/support/script.h"

enum { EVENTS = 400, HEAPS = 3, ALLOCATORS = 5 };

/* In the order of answers. The first also counts what the next two hold. */
extern const char *const allocator_names[ALLOCATORS];

/* An allocation, a free, or a range that is still live. */
struct call {
    struct scripted event;
    size_t id;
    int allocator;
};

extern struct random_session {
    uint64_t random, end_ns;
    bool has_few_sites; /* The more sites, the fewer checkpoints. */
    struct script script;
    struct call allocations[EVENTS], frees[EVENTS], live[EVENTS];
    uint64_t marks_ns[EVENTS], game_frames_ns[EVENTS];
    size_t allocation_count, free_count, live_count, mark_count, game_frame_count;
} m;

#define EACH_ALLOCATION(a) for (const struct call *a = m.allocations; a < m.allocations + m.allocation_count; a++)
#define EACH_FREE(f) for (const struct call *f = m.frees; f < m.frees + m.free_count; f++)

void make_session(uint64_t seed); /* Fills in m. */
unsigned pick(uint64_t count);    /* A number below count, from m.random. */

uint64_t left_bytes(const struct call *a, uint64_t time_ns); /* What is live of an allocation just before then. */
uint64_t last_free_ns(const struct call *a);                 /* 0 if it has none. */

#endif
