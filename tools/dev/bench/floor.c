/* floor.c: the least that recording with stacks can cost. Preloaded, it reads the clock, walks the stack as the agent
 * does and writes each heap event to a ring that nobody reads. For glibc's allocator only.
 *
 * At exit it writes its count of allocations to the file that FLOOR_COUNT_FILE names. */
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "agent/platform.h"
#include "agent/stack/stack.h"

#define EXPORT __attribute__((visibility("default")))

enum { RING_EVENTS = 1 << 15, STACK_DEPTH = 256 };
enum kind { FREE, ALLOCATION };

void *__libc_malloc(size_t size_bytes);
void *__libc_calloc(size_t count, size_t size_bytes);
void *__libc_realloc(void *old, size_t size_bytes);
void *__libc_memalign(size_t alignment, size_t size_bytes);
void __libc_free(void *block);

struct event {
    uint64_t ticks, address, size_bytes;
    uint32_t stack, kind;
};

struct ring {
    struct event events[RING_EVENTS];
    uint64_t event_count, allocation_count;
    struct stack_cache *stacks;
    struct ring *next;
};

static _Atomic(struct ring *) rings;
static LINUX_THREAD_LOCAL struct ring *own_ring;
static LINUX_THREAD_LOCAL bool opening;

void *platform_map(size_t size_bytes)
{
    void *pages = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

/* NULL for a call that stack_init() makes. Starting a thread allocates, so the first call has no other beside it. */
PLATFORM_COLD static struct ring *open_ring(void)
{
    if (opening) return NULL;
    opening = true;
    if (!atomic_load(&rings)) stack_init(STACK_DEPTH);
    struct ring *ring = platform_map(sizeof *ring);
    if (!ring || !(ring->stacks = stack_cache_create())) abort();
    ring->next = atomic_exchange(&rings, ring);
    return own_ring = ring;
}

/* 0 while the ring is being opened. */
PLATFORM_INLINE uint32_t walk(uintptr_t return_address, uintptr_t stack_pointer, uintptr_t frame_pointer)
{
    struct ring *ring = PLATFORM_LIKELY(own_ring) ? own_ring : open_ring();
    return ring ? stack_capture(ring->stacks, return_address, stack_pointer, frame_pointer) : 0;
}

PLATFORM_INLINE void *note(enum kind kind, uint32_t stack, void *block, size_t size_bytes)
{
    if (stack && block) {
        struct ring *ring = own_ring;
        ring->events[ring->event_count++ % RING_EVENTS] =
            (struct event){platform_counter_unordered(), (uintptr_t)block, size_bytes, stack, kind};
        ring->allocation_count += kind == ALLOCATION;
    }
    return block;
}

EXPORT void *malloc(size_t size_bytes)
{
    return note(ALLOCATION, walk(PLATFORM_CALLER()), __libc_malloc(size_bytes), size_bytes);
}

EXPORT void *calloc(size_t count, size_t size_bytes)
{
    return note(ALLOCATION, walk(PLATFORM_CALLER()), __libc_calloc(count, size_bytes), count * size_bytes);
}

EXPORT void *memalign(size_t alignment, size_t size_bytes)
{
    return note(ALLOCATION, walk(PLATFORM_CALLER()), __libc_memalign(alignment, size_bytes), size_bytes);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size_bytes)
{
    return note(ALLOCATION, walk(PLATFORM_CALLER()), __libc_memalign(alignment, size_bytes), size_bytes);
}

EXPORT int posix_memalign(void **out, size_t alignment, size_t size_bytes)
{
    void *block = note(ALLOCATION, walk(PLATFORM_CALLER()), __libc_memalign(alignment, size_bytes), size_bytes);
    if (block) *out = block;
    return block ? 0 : ENOMEM;
}

EXPORT void *realloc(void *old, size_t size_bytes)
{
    uint32_t stack = walk(PLATFORM_CALLER());
    note(FREE, stack, old, 0);
    return note(ALLOCATION, stack, __libc_realloc(old, size_bytes), size_bytes);
}

EXPORT void free(void *block)
{
    if (block) __libc_free(note(FREE, walk(PLATFORM_CALLER()), block, 0));
}

__attribute__((destructor)) static void write_count(void)
{
    uint64_t count = 0;
    for (const struct ring *ring = atomic_load(&rings); ring; ring = ring->next) count += ring->allocation_count;
    const char *path = getenv("FLOOR_COUNT_FILE");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (!file) return;
    fprintf(file, "%" PRIu64 "\n", count);
    fclose(file);
}
