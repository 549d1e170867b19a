/* HeapAlloc() and its kin, and the Local and Global functions, whose blocks are in the process's heap. */
#include "agent/windows/hooks/heap.h"
#include "agent/windows/snapshot/heaps.h"

static void *(*real_allocate)(HANDLE heap, ULONG flags, SIZE_T size_bytes);
static void *(*real_reallocate)(HANDLE heap, ULONG flags, void *old, SIZE_T size_bytes);
static BOOLEAN (*real_free)(HANDLE heap, ULONG flags, void *block);
static BOOL (*real_destroy)(HANDLE heap);
static HANDLE (*real_nt_destroy)(HANDLE heap);
static void *unused_real; /* Where HeapFree() is no mere jump, it has a hook so that stacks end in the title. */

PLATFORM_INLINE bool may_be_recorded(void)
{
    return record_wants(KIND_HEAP) && !hooks_is_ntdlls_call(RETURN_ADDRESS());
}

/* Each malloc() and free() leads here, so this is asked before a hook sets up a large stack frame. */
PLATFORM_INLINE bool is_usual_layer(void)
{
    const struct c_runtime *runtime = windows_local()->in_runtime;
    return runtime && RETURN_ADDRESS() - runtime->start < runtime->size_bytes &&
           atomic_load_explicit(&runtime->heap, memory_order_relaxed);
}

PLATFORM_INLINE void begin_call(HANDLE heap, size_t size_bytes, struct caller caller)
{
    windows_local()->heap_call = (struct heap_call){heap, size_bytes, caller};
}

PLATFORM_INLINE void end_call(void)
{
    windows_local()->heap_call.heap = NULL;
}

/* A layer tells which heap a C runtime uses. What other DLLs allocate for the agent, they may free for the title. */
PLATFORM_INLINE void *pass_unrecorded(HANDLE heap, void *block, size_t size_bytes)
{
    struct windows_local *local = windows_local();
    struct c_runtime *runtime = local->in_runtime;
    if (!PLATFORM_LIKELY(local->core.heap_state != HEAP_AGENT)) {
        if (block) unpaired_add_block(block, size_bytes);
    } else if (runtime && !atomic_load_explicit(&runtime->heap, memory_order_relaxed)) {
        atomic_store(&runtime->heap, heap);
    }
    return block;
}

static size_t block_bytes(HANDLE heap, ULONG flags, const void *block)
{
    DWORD saved_error = GetLastError();
    size_t size_bytes = HeapSize(heap, flags & HEAP_NO_SERIALIZE, block);
    SetLastError(saved_error);
    return size_bytes;
}

/* It takes the handles of both families. */
static size_t handle_bytes(HANDLE block)
{
    DWORD saved_error = GetLastError();
    size_t size_bytes = block ? LocalSize(block) : 0;
    SetLastError(saved_error);
    return size_bytes;
}

static struct heap_use handle_use(void)
{
    return (struct heap_use){GetProcessHeap(), .is_shared_with_system = true};
}

static PLATFORM_NOINLINE void *allocate_for(HANDLE heap, ULONG flags, SIZE_T size_bytes, uintptr_t return_address)
{
    if (!layers_is_titles_call(return_address, NULL))
        return pass_unrecorded(heap, real_allocate(heap, flags, size_bytes), size_bytes);
    struct caller caller = CALLER;
    begin_call(heap, size_bytes, caller);
    void *block = real_allocate(heap, flags, size_bytes);
    end_call();
    heap_record_alloc(heap_use_of(heap, return_address), block, size_bytes, caller);
    return block;
}

static void *allocate(HANDLE heap, ULONG flags, SIZE_T size_bytes)
{
    if (!may_be_recorded() || is_usual_layer()) return real_allocate(heap, flags, size_bytes);
    return allocate_for(heap, flags, size_bytes, RETURN_ADDRESS());
}

static void *reallocate(HANDLE heap, ULONG flags, void *old, SIZE_T size_bytes)
{
    if (!old || !may_be_recorded()) return real_reallocate(heap, flags, old, size_bytes);
    if (!heap_is_recorded(NULL))
        return pass_unrecorded(heap, real_reallocate(heap, flags, old, size_bytes), size_bytes);
    struct resize resize = heap_begin_resize(old, HEAP_FREED_BYTES(block_bytes(heap, flags, old)), CALLER);
    bool may_move = !(flags & HEAP_REALLOC_IN_PLACE_ONLY); /* To be refused more room in place is no want of memory. */
    if (may_move) begin_call(heap, size_bytes, resize.caller);
    void *block = real_reallocate(heap, flags, old, size_bytes);
    end_call();
    heap_end_resize(&resize, heap_use_of(heap, RETURN_ADDRESS()), block, size_bytes, block != NULL);
    if (!block && may_move) heap_record_alloc(heap_use_of(heap, RETURN_ADDRESS()), NULL, size_bytes, resize.caller);
    return block;
}

static PLATFORM_NOINLINE BOOL release_for(HANDLE heap, ULONG flags, void *block, uintptr_t return_address)
{
    if (layers_is_titles_call(return_address, block) && heap_events_admit_free((uintptr_t)block))
        heap_record_free(heap_use_of(heap, return_address), block, HEAP_FREED_BYTES(block_bytes(heap, flags, block)),
                         CALLER);
    return real_free(heap, flags, block);
}

static BOOL release(HANDLE heap, ULONG flags, void *block)
{
    if (!block || !may_be_recorded() || is_usual_layer()) return real_free(heap, flags, block);
    return release_for(heap, flags, block, RETURN_ADDRESS());
}

/* The process's heap survives the attempt. */
PLATFORM_INLINE void record_destroy(HANDLE heap, struct caller caller)
{
    if (heap && heap != GetProcessHeap() && may_be_recorded() && heap_is_recorded(NULL))
        heap_events_end_owner(caller, EVENT(HEAP_DESTROY), (uintptr_t)heap);
}

static BOOL destroy(HANDLE heap)
{
    record_destroy(heap, CALLER);
    heaps_remove(heap);
    BOOL is_destroyed;
    IN_ALLOCATOR(is_destroyed = real_destroy(heap));
    return is_destroyed;
}

static HANDLE nt_destroy(HANDLE heap)
{
    record_destroy(heap, CALLER);
    heaps_remove(heap);
    return real_nt_destroy(heap);
}

/* A movable block is known by its handle. LMEM_MODIFY changes only its attributes, though it may give it another. */
#define DEFINE_HANDLE_HOOKS(family)                                                                                    \
    static HANDLE (*real_##family##_allocate)(UINT flags, SIZE_T size_bytes);                                          \
    static HANDLE (*real_##family##_reallocate)(HANDLE old, SIZE_T size_bytes, UINT flags);                            \
    static HANDLE (*real_##family##_free)(HANDLE block);                                                               \
                                                                                                                       \
    static HANDLE family##_allocate(UINT flags, SIZE_T size_bytes)                                                     \
    {                                                                                                                  \
        if (!heap_is_recorded(NULL)) return real_##family##_allocate(flags, size_bytes);                               \
        HANDLE block;                                                                                                  \
        IN_ALLOCATOR(block = real_##family##_allocate(flags, size_bytes));                                             \
        heap_record_alloc(handle_use(), block, size_bytes, CALLER);                                                    \
        return block;                                                                                                  \
    }                                                                                                                  \
                                                                                                                       \
    static HANDLE family##_reallocate(HANDLE old, SIZE_T size_bytes, UINT flags)                                       \
    {                                                                                                                  \
        if (!heap_is_recorded(NULL)) return real_##family##_reallocate(old, size_bytes, flags);                        \
        struct resize resize = heap_begin_resize(old, HEAP_FREED_BYTES(handle_bytes(old)), CALLER);                    \
        HANDLE block;                                                                                                  \
        IN_ALLOCATOR(block = real_##family##_reallocate(old, size_bytes, flags));                                      \
        bool is_new = block && (block != old || !(flags & LMEM_MODIFY));                                               \
        if (is_new && flags & LMEM_MODIFY) size_bytes = LocalSize(block);                                              \
        heap_end_resize(&resize, handle_use(), is_new ? block : NULL, size_bytes, is_new);                             \
        return block;                                                                                                  \
    }                                                                                                                  \
                                                                                                                       \
    static HANDLE family##_free(HANDLE block)                                                                          \
    {                                                                                                                  \
        if (!block || !heap_is_recorded(block)) return real_##family##_free(block);                                    \
        if (heap_events_admit_free((uintptr_t)block))                                                                  \
            heap_record_free(handle_use(), block, HEAP_FREED_BYTES(handle_bytes(block)), CALLER);                      \
        IN_ALLOCATOR(block = real_##family##_free(block));                                                             \
        return block;                                                                                                  \
    }

DEFINE_HANDLE_HOOKS(local)
DEFINE_HANDLE_HOOKS(global)

void heap_leave_hooks(DWORD exception_code)
{
    const DWORD msvc_throw = 0xe06d7363, gcc_throw = 0x20474343;
    struct windows_local *local = windows_local();
    struct heap_call call = local->heap_call;
    end_call();
    if (exception_code != STATUS_NO_MEMORY && exception_code != msvc_throw && exception_code != gcc_throw) return;
    if (local->resizing) heap_events_end_resize(local->resizing, false);
    local->resizing = NULL;
    local->in_runtime = NULL;
    if (local->core.heap_state == HEAP_IN_ALLOCATOR) local->core.heap_state = HEAP_TITLE;
    if (call.heap && exception_code == STATUS_NO_MEMORY)
        heap_record_alloc((struct heap_use){.heap = call.heap}, NULL, call.size_bytes, call.caller);
}

struct hook heap_hooks[] = {
    HOOK("RtlAllocateHeap", allocate, real_allocate),
    HOOK("RtlReAllocateHeap", reallocate, real_reallocate),
    HOOK("RtlFreeHeap", release, real_free),
    HOOK("RtlDestroyHeap", nt_destroy, real_nt_destroy),
    HOOK("HeapFree", release, unused_real),
    HOOK("HeapDestroy", destroy, real_destroy),
    HOOK("LocalAlloc", local_allocate, real_local_allocate),
    HOOK("LocalReAlloc", local_reallocate, real_local_reallocate),
    HOOK("LocalFree", local_free, real_local_free),
    HOOK("GlobalAlloc", global_allocate, real_global_allocate),
    HOOK("GlobalReAlloc", global_reallocate, real_global_reallocate),
    HOOK("GlobalFree", global_free, real_global_free),
    HOOKS_END,
};
