#include "server/store/allocator.h"

#include <inttypes.h>
#include <stdio.h>

struct allocator allocator_make(enum allocator_kind kind, uint64_t key)
{
    static const char *const fixed[ALLOCATOR_FIXED_COUNT] = {"heap", "virtual", "reserved", "mapped"};
    struct allocator a = {.kind = kind, .key = key, .peak = {.next_id = 1}};
    if (kind == ALLOCATOR_CUSTOM)
        snprintf(a.text, sizeof a.text, "custom:%u", (unsigned)(uint16_t)key);
    else if (kind == ALLOCATOR_HEAP_HANDLE)
        snprintf(a.text, sizeof a.text, "heap:0x%" PRIx64, key);
    else
        snprintf(a.text, sizeof a.text, "%s", fixed[kind]);
    return a;
}
