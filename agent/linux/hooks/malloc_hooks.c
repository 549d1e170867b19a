/* The malloc family. What else allocates in the C library, such as strdup(), comes through these. */
#include <errno.h>

#include "agent/linux/hooks/heap.h"
#include "agent/linux/hooks/stale_links.h"
#include "agent/linux/interpose/new_modules.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/record/reallocs.h"

static size_t (*usable_size)(void *block);

/* An allocator that has no such function would get the C library's, which cannot read its blocks. */
__attribute__((constructor)) static void find_usable_size(void)
{
    struct agent_scope scope;
    agent_scope_enter(&scope);
    next();
    struct module allocator = next_module_at(next_look_up(RTLD_NEXT, "free"));
    void *function = next_look_up(RTLD_NEXT, "malloc_usable_size");
    if (module_holds(&allocator, (uintptr_t)function)) usable_size = (__typeof__(usable_size))function;
    agent_scope_leave(&scope);
}

/* The block's size as its allocator has it, or 0 if that cannot tell. */
static size_t heap_usable_bytes(void *block)
{
    return usable_size ? usable_size(block) : 0;
}

static PLATFORM_NOINLINE void record_sized_free(void *block, const struct caller *caller)
{
    record_event(KIND_HEAP, *caller, record_sized_heap_free((uintptr_t)block, heap_usable_bytes(block)));
}

PLATFORM_NOINLINE void heap_free_unrecorded(void *block)
{
    if (linux_local.heap_state == HEAP_AGENT) unrecorded_replace_block((uintptr_t)block, NULL, 0);
    next()->free(block);
}

PLATFORM_NOINLINE void heap_free_slowly(void *block, uintptr_t return_address)
{
    if (!block || !layers_is_titles_call(return_address, block)) {
        heap_free_unrecorded(block);
        return;
    }
    if (heap_events_admit_free((uintptr_t)block)) {
        if (PLATFORM_LIKELY(!record_free_sizes))
            record_event(KIND_HEAP, CALLER, (struct event){.kind = EVENT(HEAP_FREE), .address = (uintptr_t)block});
        else
            record_sized_free(block, &CALLER);
    }
    IN_ALLOCATOR(next()->free(block));
}

LINUX_EXPORT void free(void *block)
{
    heap_free(block, RETURN_ADDRESS());
}

/* The body of a hook that returns what `call` allocates. */
#define HEAP_ALLOCATE(return_address, call, size_bytes)                                                                \
    do {                                                                                                               \
        if (!heap_is_recorded(return_address, NULL)) return HEAP_PASS(NULL, call, size_bytes);                         \
        void *new_block;                                                                                               \
        IN_ALLOCATOR(new_block = call);                                                                                \
        heap_events_result(new_block, size_bytes, CALLER);                                                             \
        return new_block;                                                                                              \
    } while (0)

static PLATFORM_COLD void *record_refusal(size_t size_bytes)
{
    heap_events_failure(size_bytes, CALLER);
    return NULL;
}

/* The rest of a hook whose block is not in the sample. Kept in a register, the size would have every way through the
 * hook save that register. */
#define HEAP_ALLOCATE_UNSAMPLED(call, size_bytes)                                                                      \
    do {                                                                                                               \
        volatile size_t asked_bytes = size_bytes;                                                                      \
        void *new_block;                                                                                               \
        HEAP_UNSAMPLED(new_block = call);                                                                              \
        return PLATFORM_LIKELY(new_block) ? new_block : record_refusal(asked_bytes);                                   \
    } while (0)

static PLATFORM_NOINLINE void *malloc_unrecorded(size_t size_bytes)
{
    return HEAP_PASS(NULL, next()->malloc(size_bytes), size_bytes);
}

static PLATFORM_NOINLINE void *malloc_slowly(size_t size_bytes, uintptr_t return_address)
{
    if (!layers_is_titles_call(return_address, NULL)) return malloc_unrecorded(size_bytes);
    void *block;
    IN_ALLOCATOR(block = next()->malloc(size_bytes));
    heap_events_result(stale_links_divert(block, size_bytes), size_bytes, CALLER);
    return block;
}

PLATFORM_INLINE void *allocate(size_t size_bytes)
{
    unsigned mode = record_mode();
    if (!heap_is_hooked(mode)) return heap_can_pass() ? next_table.malloc(size_bytes) : malloc_unrecorded(size_bytes);
    if (sampler_skips(mode, size_bytes)) HEAP_ALLOCATE_UNSAMPLED(next_table.malloc(size_bytes), size_bytes);
    return malloc_slowly(size_bytes, RETURN_ADDRESS());
}

LINUX_EXPORT void *malloc(size_t size_bytes)
{
    return allocate(size_bytes);
}

/* No allocator grants a product that overflows, so that shows only in a failure. */
PLATFORM_INLINE size_t capped_product(size_t count, size_t each_bytes)
{
    size_t size_bytes;
    return __builtin_mul_overflow(count, each_bytes, &size_bytes) ? SIZE_MAX : size_bytes;
}

/* As HEAP_ALLOCATE(). A refused alignment is no want of memory. */
#define HEAP_ALLOCATE_ALIGNED(call, size_bytes)                                                                        \
    do {                                                                                                               \
        if (!HEAP_IS_RECORDED()) return call;                                                                          \
        void *new_block;                                                                                               \
        IN_ALLOCATOR(new_block = call);                                                                                \
        if (new_block || errno != EINVAL) heap_events_result(new_block, size_bytes, CALLER);                           \
        return new_block;                                                                                              \
    } while (0)

static PLATFORM_NOINLINE void *calloc_slowly(size_t count, size_t each_bytes, uintptr_t return_address)
{
    HEAP_ALLOCATE(return_address, next()->calloc(count, each_bytes), capped_product(count, each_bytes));
}

LINUX_EXPORT void *calloc(size_t count, size_t each_bytes)
{
    new_modules_note_calloc(__builtin_return_address(0));
    unsigned mode = record_mode();
    size_t size_bytes = capped_product(count, each_bytes);
    if (heap_skips(mode, size_bytes)) HEAP_ALLOCATE_UNSAMPLED(next_table.calloc(count, each_bytes), size_bytes);
    if (heap_is_idle(mode)) return next_table.calloc(count, each_bytes);
    return calloc_slowly(count, each_bytes, RETURN_ADDRESS());
}

LINUX_EXPORT void *memalign(size_t alignment, size_t size_bytes)
{
    HEAP_ALLOCATE_ALIGNED(next()->memalign(alignment, size_bytes), size_bytes);
}

LINUX_EXPORT void *aligned_alloc(size_t alignment, size_t size_bytes)
{
    HEAP_ALLOCATE_ALIGNED(next()->aligned_alloc(alignment, size_bytes), size_bytes);
}

LINUX_EXPORT void *valloc(size_t size_bytes)
{
    HEAP_ALLOCATE(RETURN_ADDRESS(), next()->valloc(size_bytes), size_bytes);
}

LINUX_EXPORT void *pvalloc(size_t size_bytes)
{
    HEAP_ALLOCATE(RETURN_ADDRESS(), next()->pvalloc(size_bytes), size_bytes);
}

LINUX_EXPORT int posix_memalign(void **out, size_t alignment, size_t size_bytes)
{
    if (!HEAP_IS_RECORDED()) return next()->posix_memalign(out, alignment, size_bytes);
    int error;
    IN_ALLOCATOR(error = next()->posix_memalign(out, alignment, size_bytes));
    if (!error || error == ENOMEM) heap_events_result(error ? NULL : *out, size_bytes, CALLER);
    return error;
}

PLATFORM_INLINE void *reallocate(void *old, size_t size_bytes, struct caller caller)
{
    void *block;
    uintptr_t old_address = (uintptr_t)old;
    struct lane *lane = old ? heap_events_open_resize(old_address, 3) : NULL;
    if (!lane) {
        IN_ALLOCATOR(block = next()->realloc(old, size_bytes));
        if (!old_address) stale_links_divert(block, size_bytes);
        if (!old_address || (!block && size_bytes) || sampler_is_on())
            heap_events_result(block, size_bytes, caller);
        else
            record_lose(KIND_HEAP, block ? 2 : 1);
        return block;
    }

    uint32_t stack = record_stack(lane, caller);
    struct event freed = {.kind = EVENT(HEAP_FREE), .address = old_address};
    if (!PLATFORM_LIKELY(!record_free_sizes)) freed = record_sized_heap_free(old_address, heap_usable_bytes(old));
    freed.stack = record_free_stacks ? stack : 0;
    uint64_t ticks = record_hold(lane);
    IN_ALLOCATOR(block = next()->realloc(old, size_bytes));
    struct event made = {EVENT(HEAP_ALLOC), stack, (uintptr_t)block, size_bytes, 0, {0}};
    bool is_freed = block || !size_bytes, is_made = block && heap_events_admit(made);
    if (is_freed) buffer_put(lane, ticks, reallocs_tie(freed, is_made ? made.address : 0));
    if (is_made) buffer_put(lane, stamp_take(lane), made);
    heap_events_end_resize(lane, is_freed);
    if (!PLATFORM_LIKELY(block)) heap_events_failure(size_bytes, caller);
    return block;
}

static PLATFORM_NOINLINE void *realloc_slowly(void *old, size_t size_bytes, uintptr_t return_address)
{
    if (heap_is_recorded(return_address, NULL)) return reallocate(old, size_bytes, CALLER);
    return HEAP_PASS(old, next()->realloc(old, size_bytes), size_bytes);
}

LINUX_EXPORT void *realloc(void *old, size_t size_bytes)
{
    if (!old && next_realloc_is_glibcs) return allocate(size_bytes);
    unsigned mode = record_mode();
    if (heap_is_unsampled(mode, old) && sampler_count_down(size_bytes))
        HEAP_ALLOCATE_UNSAMPLED(next_table.realloc(old, size_bytes), size_bytes);
    return heap_is_idle(mode) ? next_table.realloc(old, size_bytes) : realloc_slowly(old, size_bytes, RETURN_ADDRESS());
}

LINUX_EXPORT void *reallocarray(void *old, size_t count, size_t each_bytes)
{
    size_t size_bytes;
    if (__builtin_mul_overflow(count, each_bytes, &size_bytes)) {
        if (HEAP_IS_RECORDED()) heap_events_failure(SIZE_MAX, CALLER);
        errno = ENOMEM;
        return NULL;
    }
    next();
    if (next_titles_realloc) return next_titles_realloc(old, size_bytes);
    return HEAP_IS_RECORDED() ? reallocate(old, size_bytes, CALLER) : next()->realloc(old, size_bytes);
}
