/* runtime_hooks.h: the hooks of one C runtime's malloc family. Each runtime has a file that defines RUNTIME, the name
 * of its struct c_runtime, and RUNTIME_DLL, and then includes this.
 *
 * What else allocates in the runtime, such as _expand(), is seen when it calls the heap, at the same address. */
#include <string.h>
#include <wchar.h>

#include "agent/windows/hooks/endings.h"
#include "agent/windows/hooks/heap.h"

#define IN_RUNTIME(statement)                                                                                          \
    do {                                                                                                               \
        struct c_runtime *outer_runtime = windows_local()->in_runtime;                                                 \
        windows_local()->in_runtime = &RUNTIME;                                                                        \
        IN_ALLOCATOR(statement);                                                                                       \
        windows_local()->in_runtime = outer_runtime;                                                                   \
    } while (0)

PLATFORM_INLINE struct heap_use runtime_heap(void)
{
    return heap_use_of(atomic_load_explicit(&RUNTIME.heap, memory_order_relaxed), RETURN_ADDRESS());
}

static size_t (*real_msize)(void *block);

static size_t plain_bytes(void *block)
{
    DWORD saved_error = GetLastError();
    size_t size_bytes = block ? real_msize(block) : 0;
    SetLastError(saved_error);
    return size_bytes;
}

/* _aligned_msize() wants the alignment, which a free does not give. The word before the block points to the larger one
 * that holds it. */
static size_t aligned_bytes(void *block)
{
    if (!block) return 0;
    char *whole = ((char **)((uintptr_t)block & ~(sizeof whole - 1)))[-1];
    size_t whole_bytes = heap_known_bytes(plain_bytes(whole)), skipped_bytes = (size_t)((char *)block - whole);
    return whole_bytes > skipped_bytes ? whole_bytes - skipped_bytes : 0;
}

static size_t product(size_t count, size_t each_bytes)
{
    return each_bytes && count > SIZE_MAX / each_bytes ? SIZE_MAX : count * each_bytes;
}

/* The runtime refuses a bad alignment or offset before it looks for memory. */
static bool is_valid(size_t size_bytes, size_t alignment, size_t offset)
{
    return alignment && !(alignment & (alignment - 1)) && (!offset || offset < size_bytes);
}

#define DEFINE_ALLOCATE(name, parameters, arguments, size_bytes, is_valid)                                             \
    static void *(*real_##name)parameters;                                                                             \
    static void *hook_##name parameters                                                                                \
    {                                                                                                                  \
        if (!heap_is_recorded(NULL)) return real_##name arguments;                                                     \
        void *block;                                                                                                   \
        IN_RUNTIME(block = real_##name arguments);                                                                     \
        if (PLATFORM_LIKELY(block) || (is_valid)) heap_record_alloc(runtime_heap(), block, size_bytes, CALLER);        \
        return block;                                                                                                  \
    }

/* A size of 0 frees the old block. */
#define DEFINE_RESIZE(name, measure, parameters, arguments, size_bytes, is_valid)                                      \
    static void *(*real_##name)parameters;                                                                             \
    static void *hook_##name parameters                                                                                \
    {                                                                                                                  \
        if (!heap_is_recorded(NULL)) return real_##name arguments;                                                     \
        void *block;                                                                                                   \
        size_t wanted_bytes = size_bytes;                                                                              \
        struct resize resize = heap_begin_resize(old, HEAP_FREED_BYTES(measure(old)), CALLER);                         \
        IN_RUNTIME(block = real_##name arguments);                                                                     \
        heap_end_resize(&resize, runtime_heap(), block, wanted_bytes, block || (!wanted_bytes && (is_valid)));         \
        if (!block && wanted_bytes && (is_valid))                                                                      \
            heap_record_alloc(runtime_heap(), NULL, wanted_bytes, resize.caller);                                      \
        return block;                                                                                                  \
    }

#define DEFINE_FREE(name, measure)                                                                                     \
    static void (*real_##name)(void *block);                                                                           \
    static void hook_##name(void *block)                                                                               \
    {                                                                                                                  \
        if (!block || !heap_is_recorded(block)) {                                                                      \
            real_##name(block);                                                                                        \
            return;                                                                                                    \
        }                                                                                                              \
        if (heap_events_admit_free((uintptr_t)block))                                                                  \
            heap_record_free(runtime_heap(), block, HEAP_FREED_BYTES(measure(block)), CALLER);                         \
        IN_RUNTIME(real_##name(block));                                                                                \
    }

/* The real operator throws if it fails, so it is only called once malloc() has. It then runs the new-handler. */
#define DEFINE_NEW(name)                                                                                               \
    static void *(*real_##name)(size_t size);                                                                          \
    static void *hook_##name(size_t size)                                                                              \
    {                                                                                                                  \
        if (!heap_is_recorded(NULL)) return real_##name(size);                                                         \
        void *block;                                                                                                   \
        struct caller caller = CALLER;                                                                                 \
        IN_RUNTIME(block = real_malloc(size));                                                                         \
        heap_record_alloc(runtime_heap(), block, size, caller);                                                        \
        if (PLATFORM_LIKELY(block)) return block;                                                                      \
        IN_RUNTIME(block = real_##name(size));                                                                         \
        if (block) heap_record_alloc(runtime_heap(), block, size, caller);                                             \
        return block;                                                                                                  \
    }

/* clang-format off */
DEFINE_ALLOCATE(malloc, (size_t size), (size), size, true)
DEFINE_ALLOCATE(malloc_base, (size_t size), (size), size, true)
DEFINE_ALLOCATE(calloc, (size_t count, size_t size), (count, size), product(count, size), true)
DEFINE_ALLOCATE(calloc_base, (size_t count, size_t size), (count, size), product(count, size), true)
DEFINE_ALLOCATE(strdup, (const char *text), (text), strlen(text) + 1, text)
DEFINE_ALLOCATE(wcsdup, (const wchar_t *text), (text), (wcslen(text) + 1) * sizeof *text, text)
DEFINE_ALLOCATE(aligned_malloc, (size_t size, size_t alignment), (size, alignment), size, is_valid(size, alignment, 0))
DEFINE_ALLOCATE(aligned_offset_malloc, (size_t size, size_t alignment, size_t offset), (size, alignment, offset),
                size, is_valid(size, alignment, offset))

DEFINE_RESIZE(realloc, plain_bytes, (void *old, size_t size), (old, size), size, true)
DEFINE_RESIZE(realloc_base, plain_bytes, (void *old, size_t size), (old, size), size, true)
DEFINE_RESIZE(recalloc, plain_bytes, (void *old, size_t count, size_t size), (old, count, size),
              product(count, size), true)
DEFINE_RESIZE(aligned_realloc, aligned_bytes, (void *old, size_t size, size_t alignment), (old, size, alignment),
              size, is_valid(size, alignment, 0))
DEFINE_RESIZE(aligned_recalloc, aligned_bytes, (void *old, size_t count, size_t size, size_t alignment),
              (old, count, size, alignment), product(count, size), is_valid(size, alignment, 0))
DEFINE_RESIZE(aligned_offset_realloc, aligned_bytes, (void *old, size_t size, size_t alignment, size_t offset),
              (old, size, alignment, offset), size, is_valid(size, alignment, offset))
DEFINE_RESIZE(aligned_offset_recalloc, aligned_bytes,
              (void *old, size_t count, size_t size, size_t alignment, size_t offset),
              (old, count, size, alignment, offset), product(count, size), is_valid(wanted_bytes, alignment, offset))

DEFINE_FREE(free, plain_bytes)
DEFINE_FREE(free_base, plain_bytes)
DEFINE_FREE(aligned_free, aligned_bytes)
DEFINE_FREE(delete_one, plain_bytes)
DEFINE_FREE(delete_array, plain_bytes)
DEFINE_NEW(new_one)
DEFINE_NEW(new_array)
/* clang-format on */

static void (*real_abort)(void);

static void hook_abort(void)
{
    endings_expect_abort();
    real_abort();
}

#define RUNTIME_HOOK(export_name, name) HOOK(export_name, hook_##name, real_##name)

static struct hook hooks[] = {
    RUNTIME_HOOK("malloc", malloc),
    RUNTIME_HOOK("_malloc_base", malloc_base),
    RUNTIME_HOOK("calloc", calloc),
    RUNTIME_HOOK("_calloc_base", calloc_base),
    RUNTIME_HOOK("_strdup", strdup),
    RUNTIME_HOOK("_wcsdup", wcsdup),
    RUNTIME_HOOK("_aligned_malloc", aligned_malloc),
    RUNTIME_HOOK("_aligned_offset_malloc", aligned_offset_malloc),
    RUNTIME_HOOK("realloc", realloc),
    RUNTIME_HOOK("_realloc_base", realloc_base),
    RUNTIME_HOOK("_recalloc", recalloc),
    RUNTIME_HOOK("_aligned_realloc", aligned_realloc),
    RUNTIME_HOOK("_aligned_recalloc", aligned_recalloc),
    RUNTIME_HOOK("_aligned_offset_realloc", aligned_offset_realloc),
    RUNTIME_HOOK("_aligned_offset_recalloc", aligned_offset_recalloc),
    RUNTIME_HOOK("free", free),
    RUNTIME_HOOK("_free_base", free_base),
    RUNTIME_HOOK("_aligned_free", aligned_free),
    RUNTIME_HOOK("??3@YAXPEAX@Z", delete_one),
    RUNTIME_HOOK("??_V@YAXPEAX@Z", delete_array),
    RUNTIME_HOOK("??2@YAPEAX_K@Z", new_one),
    RUNTIME_HOOK("??_U@YAPEAX_K@Z", new_array),
    RUNTIME_HOOK("abort", abort),
    HOOK("_msize", NULL, real_msize),
    HOOKS_END,
};

struct c_runtime RUNTIME = {.name = RUNTIME_DLL, .hooks = hooks};
