/* allocator.h: an allocator as the table `allocators` has it. */
#ifndef HEAPWIRE_SERVER_STORE_ALLOCATOR_H
#define HEAPWIRE_SERVER_STORE_ALLOCATOR_H

#include "server/store/moment.h"
#include "server/store/totals.h"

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

enum { ALLOCATOR_TEXT_BYTES = 24 };

struct allocator {
    struct totals totals;
    enum allocator_kind kind;
    uint64_t key;
    uint64_t peak_bytes, peak_variance;
    struct moment peak;
    char *name;                      /* From the title, or NULL. */
    char text[ALLOCATOR_TEXT_BYTES]; /* Such as "custom:7". */
};

struct allocator allocator_make(enum allocator_kind kind, uint64_t key);

static inline bool allocator_is_of_pages(const struct allocator *a)
{
    return a->kind == ALLOCATOR_VIRTUAL || a->kind == ALLOCATOR_RESERVED || a->kind == ALLOCATOR_MAPPED;
}

#endif
