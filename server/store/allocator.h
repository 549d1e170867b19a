/* allocator.h: an allocator as the table `allocators` has it. */
#ifndef HEAPWIRE_SERVER_STORE_ALLOCATOR_H
#define HEAPWIRE_SERVER_STORE_ALLOCATOR_H

#include <stdint.h>

/* Every session has the first four, and their ids are their kinds. */
enum allocator_kind {
    ALLOCATOR_HEAP,
    ALLOCATOR_VIRTUAL,
    ALLOCATOR_RESERVED,
    ALLOCATOR_MAPPED,
    ALLOCATOR_CUSTOM,
    ALLOCATOR_HEAP_HANDLE, /* One Windows heap. What it holds counts under ALLOCATOR_HEAP too. */
    ALLOCATOR_KINDS,
    ALLOCATOR_FIXED_COUNT = ALLOCATOR_CUSTOM
};

/* A row of LIST_SITES. */
struct site {
    uint32_t allocator, stack;
    uint32_t tag; /* In the table `tags`, or 0. */
};

/* A point in the session's one order. */
struct cut {
    uint64_t position; /* The records before it. */
    uint64_t next_id;  /* The first allocation after it. */
    uint64_t time_ns;
};

struct totals {
    uint64_t count, bytes, unfreed_count, unfreed_bytes;
};

static inline void totals_add(struct totals *sum, const struct totals *more)
{
    sum->count += more->count;
    sum->bytes += more->bytes;
    sum->unfreed_count += more->unfreed_count;
    sum->unfreed_bytes += more->unfreed_bytes;
}

enum { ALLOCATOR_TEXT_BYTES = 24 };

struct allocator {
    struct totals totals;
    enum allocator_kind kind;
    uint64_t key;
    uint64_t peak_bytes;
    struct cut peak;
    char *name;                      /* From the title, or NULL. */
    char text[ALLOCATOR_TEXT_BYTES]; /* Such as "custom:7". */
};

struct allocator allocator_make(enum allocator_kind kind, uint64_t key);

#endif
