/* Makes heap calls of every form at random, and then prints what it did. Built by test_agent_sampling.py, for each
 * allocator and system. Each block has a size of its own, by which the test knows it. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#if defined(_WIN32)
#include <windows.h>
#elif defined(JEMALLOC)
#include <jemalloc/jemalloc.h>
#elif defined(MIMALLOC)
#include <mimalloc.h>
#endif

enum { FIRST_BYTES = 7001, STEPS = 6000, PLACES = 64, STEPS_PER_OWNER = 500 };

static volatile size_t too_many_bytes = (size_t)1 << 60;

/* A family's functions go together. The last one's blocks have an owner, which can free them all. */
struct family {
    void *(*allocate)(size_t size_bytes);
    void *(*resize)(void *old, size_t size_bytes); /* Or NULL. */
    void (*release)(void *block);
};

static void *allocate_zeros(size_t size_bytes)
{
    return calloc(1, size_bytes);
}

static void *allocate_by_realloc(size_t size_bytes)
{
    static void *volatile none;
    return realloc(none, size_bytes);
}

#if defined(_WIN32)

static HANDLE heap;

static void *allocate_aligned(size_t size_bytes)
{
    return _aligned_malloc(size_bytes, 64);
}

static void *resize_aligned(void *old, size_t size_bytes)
{
    return _aligned_realloc(old, size_bytes, 64);
}

static void *allocate_local(size_t size_bytes)
{
    return LocalAlloc(LMEM_FIXED, size_bytes);
}

static void release_local(void *block)
{
    LocalFree(block);
}

static void *allocate_owned(size_t size_bytes)
{
    if (!heap) heap = HeapCreate(0, 0, 0);
    return HeapAlloc(heap, 0, size_bytes);
}

static void *refusal[5];

static LONG WINAPI on_exception(EXCEPTION_POINTERS *exception)
{
    if (exception->ExceptionRecord->ExceptionCode == STATUS_NO_MEMORY) __builtin_longjmp(refusal, 1);
    return EXCEPTION_CONTINUE_SEARCH;
}

/* A call that fails never returns. */
static void *resize_owned(void *old, size_t size_bytes)
{
    static void *handler;
    if (!handler) handler = AddVectoredExceptionHandler(false, on_exception);
    return __builtin_setjmp(refusal) ? NULL : HeapReAlloc(heap, HEAP_GENERATE_EXCEPTIONS, old, size_bytes);
}

static void release_owned(void *block)
{
    HeapFree(heap, 0, block);
}

static bool end_owner(void)
{
    HANDLE old = heap;
    heap = NULL;
    return HeapDestroy(old);
}

#define SYSTEM_FAMILIES {allocate_aligned, resize_aligned, _aligned_free}, {allocate_local, NULL, release_local},

#else

/* C++'s operators. */
void *_ZnwmRKSt9nothrow_t(size_t size_bytes, const void *tag);
void _ZdlPv(void *block);

static void *allocate_by_new(size_t size_bytes)
{
    return _ZnwmRKSt9nothrow_t(size_bytes, "");
}

static void *allocate_aligned(size_t size_bytes)
{
    void *block;
    return posix_memalign(&block, 64, size_bytes) ? NULL : block;
}

#ifdef ONLY_MALLOC
#define SYSTEM_FAMILIES
#else
#define SYSTEM_FAMILIES {allocate_aligned, realloc, free}, {allocate_by_new, NULL, _ZdlPv},
#endif

#if defined(JEMALLOC)

static unsigned arena;

static void *allocate_owned(size_t size_bytes)
{
    if (!arena) mallctl("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0);
    return mallocx(size_bytes, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE);
}

static void *resize_owned(void *old, size_t size_bytes)
{
    return rallocx(old, size_bytes, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE);
}

static void release_owned(void *block)
{
    dallocx(block, MALLOCX_TCACHE_NONE);
}

/* Every other call is refused for its argument, and frees nothing. */
static bool end_owner(void)
{
    static int call_count;
    char command[32];
    snprintf(command, sizeof command, "arena.%u.reset", arena);
    bool is_wrong = call_count++ % 2;
    return mallctl(command, NULL, NULL, is_wrong ? &call_count : NULL, is_wrong ? sizeof call_count : 0) == 0;
}

#elif defined(MIMALLOC)

static mi_heap_t *heap;

static void *allocate_owned(size_t size_bytes)
{
    if (!heap) heap = mi_heap_new();
    return mi_heap_malloc(heap, size_bytes);
}

static void *resize_owned(void *old, size_t size_bytes)
{
    return mi_heap_realloc(heap, old, size_bytes);
}

#define release_owned mi_free

/* Every other heap is deleted, and its blocks live on. */
static bool end_owner(void)
{
    static int call_count;
    bool destroys = call_count++ % 2;
    (destroys ? mi_heap_destroy : mi_heap_delete)(heap);
    heap = NULL;
    return destroys;
}

#define BLOCKS_OUTLIVE_OWNER true

#else

#define allocate_owned malloc
#define resize_owned realloc
#define release_owned free
#define end_owner() false

#endif
#endif

#ifndef BLOCKS_OUTLIVE_OWNER
#define BLOCKS_OUTLIVE_OWNER false
#endif

static const struct family families[] = {{malloc, realloc, free},
                                         {allocate_zeros, realloc, free},
                                         {allocate_by_realloc, realloc, free},
                                         SYSTEM_FAMILIES{allocate_owned, resize_owned, release_owned}};
enum { FAMILY_COUNT = sizeof families / sizeof *families };
static const struct family *const owned = &families[FAMILY_COUNT - 1];

static struct place {
    const struct family *family;
    void *block;
    unsigned size_bytes;
} places[PLACES];

static struct line {
    const char *what;
    unsigned size_bytes;
} lines[3 * STEPS];
static size_t line_count;

static void note(const char *what, unsigned size_bytes)
{
    lines[line_count++] = (struct line){what, size_bytes};
}

static unsigned pick(unsigned count)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (unsigned)(state >> 33) % count;
}

/* Blocks begin with pointers, which a realloc must keep. */
static void *fill(void *block)
{
    ((void **)block)[0] = ((void **)block)[1] = (void *)((uintptr_t)places & ~(uintptr_t)15);
    return block;
}

static void *check(void *block)
{
    void *first = ((void **)block)[0], *second = ((void **)block)[1];
    if (first != second || first != *(void **)fill(block)) abort();
    return block;
}

static void step(struct place *place, unsigned size_bytes, bool may_fail)
{
    const struct family *family = place->block ? place->family : &families[pick(FAMILY_COUNT)];
    if (may_fail && pick(16) == 0) {
        if (place->block && family->resize ? family->resize(place->block, too_many_bytes) : malloc(too_many_bytes))
            abort();
        note("failed", 0);
    } else if (!place->block) {
        *place = (struct place){family, fill(family->allocate(size_bytes)), size_bytes};
        note("made", size_bytes);
    } else if (family->resize && pick(2)) {
        note("freed", place->size_bytes);
        *place = (struct place){family, check(family->resize(place->block, size_bytes)), size_bytes};
        note("made", size_bytes);
    } else {
        note("freed", place->size_bytes);
        family->release(place->block);
        place->block = NULL;
    }
}

static void end_owned_blocks(void)
{
    bool has_freed = end_owner();
    for (struct place *place = places; place < places + PLACES; place++) {
        if (!place->block || place->family != owned) continue;
        if (has_freed) {
            note("ended", place->size_bytes);
            place->block = NULL;
        } else if (BLOCKS_OUTLIVE_OWNER) {
            place->family = &families[0];
        }
    }
}

/* With an argument, no call fails. */
int main(int argc, char **argv)
{
    (void)argv;
    for (unsigned i = 1; i <= STEPS; i++) {
        step(&places[pick(PLACES)], FIRST_BYTES + i, argc == 1);
        if (i % STEPS_PER_OWNER == 0) end_owned_blocks();
    }
    for (size_t i = 0; i < line_count; i++) printf("%s %u\n", lines[i].what, lines[i].size_bytes);
    return 0;
}
