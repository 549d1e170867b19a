/* HeapAlloc() and its kin, and the Local and Global functions, whose blocks are in the process's heap. */
#include "agent/windows/hooks/heap.h"
#include "agent/windows/os/pe.h"

extern IMAGE_DOS_HEADER __ImageBase;

static void *(*real_allocate)(HANDLE heap, ULONG flags, SIZE_T size_bytes);
static void *(*real_reallocate)(HANDLE heap, ULONG flags, void *old, SIZE_T size_bytes);
static BOOLEAN (*real_free)(HANDLE heap, ULONG flags, void *block);
static BOOL (*real_destroy)(HANDLE heap);
static HANDLE (*real_nt_destroy)(HANDLE heap);
static void *unused_real; /* For the names that only lead to one of those. */

/* A call from a C runtime under its own hook is a layer of the call that is being recorded there. One from a
 * new-handler is not. After a tail call, the caller seems to be the agent. */
PLATFORM_INLINE bool is_recorded(HANDLE heap, uintptr_t return_address)
{
    struct c_runtime *runtime = windows_local()->in_runtime;
    if (!runtime) return heap_is_recorded();
    if (return_address - runtime->start >= runtime->size_bytes &&
        return_address - (uintptr_t)&__ImageBase >= pe_size_bytes((const uint8_t *)&__ImageBase))
        return heap_is_recorded();
    if (!atomic_load_explicit(&runtime->heap, memory_order_relaxed)) atomic_store(&runtime->heap, heap);
    return false;
}

PLATFORM_INLINE void begin_call(HANDLE heap, size_t size_bytes, struct caller caller)
{
    windows_local()->heap_call = (struct heap_call){heap, size_bytes, caller};
}

PLATFORM_INLINE void end_call(void)
{
    windows_local()->heap_call.heap = NULL;
}

/* Other DLLs allocate for the agent's thread too, and may free that on another. */
PLATFORM_INLINE void *pass_unrecorded(void *block, size_t size_bytes)
{
    if (!PLATFORM_LIKELY(!platform_local()->is_agent) && block) unpaired_add_block(block, size_bytes);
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

static void *allocate(HANDLE heap, ULONG flags, SIZE_T size_bytes)
{
    if (!is_recorded(heap, RETURN_ADDRESS()))
        return pass_unrecorded(real_allocate(heap, flags, size_bytes), size_bytes);
    struct caller caller = CALLER;
    begin_call(heap, size_bytes, caller);
    void *block = real_allocate(heap, flags, size_bytes);
    end_call();
    heap_record_alloc(heap_use_of(heap), block, size_bytes, caller);
    return block;
}

static void *reallocate(HANDLE heap, ULONG flags, void *old, SIZE_T size_bytes)
{
    if (!old || !is_recorded(heap, RETURN_ADDRESS()))
        return pass_unrecorded(real_reallocate(heap, flags, old, size_bytes), size_bytes);
    struct resize resize = heap_begin_resize(old, HEAP_FREED_BYTES(block_bytes(heap, flags, old)), CALLER);
    bool may_move = !(flags & HEAP_REALLOC_IN_PLACE_ONLY); /* To be refused more room in place is no want of memory. */
    if (may_move) begin_call(heap, size_bytes, resize.caller);
    void *block = real_reallocate(heap, flags, old, size_bytes);
    end_call();
    heap_end_resize(&resize, heap_use_of(heap), block, size_bytes, block != NULL);
    if (!block && may_move) heap_record_alloc(heap_use_of(heap), NULL, size_bytes, resize.caller);
    return block;
}

static BOOL release(HANDLE heap, ULONG flags, void *block)
{
    if (block && is_recorded(heap, RETURN_ADDRESS()))
        heap_record_free(heap_use_of(heap), block, HEAP_FREED_BYTES(block_bytes(heap, flags, block)), CALLER);
    return real_free(heap, flags, block);
}

/* The process's heap survives the attempt. */
PLATFORM_INLINE void record_destroy(HANDLE heap, struct caller caller)
{
    if (heap && heap != GetProcessHeap() && heap_is_recorded())
        record_event(KIND_HEAP, caller, (struct event){EVENT(HEAP_DESTROY), 0, 0, 0, 1, {(uintptr_t)heap}});
}

static BOOL destroy(HANDLE heap)
{
    record_destroy(heap, CALLER);
    return real_destroy(heap);
}

static HANDLE nt_destroy(HANDLE heap)
{
    record_destroy(heap, CALLER);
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
        HANDLE block = real_##family##_allocate(flags, size_bytes);                                                    \
        if (heap_is_recorded()) heap_record_alloc(handle_use(), block, size_bytes, CALLER);                            \
        return block;                                                                                                  \
    }                                                                                                                  \
                                                                                                                       \
    static HANDLE family##_reallocate(HANDLE old, SIZE_T size_bytes, UINT flags)                                       \
    {                                                                                                                  \
        if (!heap_is_recorded()) return real_##family##_reallocate(old, size_bytes, flags);                            \
        struct resize resize = heap_begin_resize(old, HEAP_FREED_BYTES(handle_bytes(old)), CALLER);                    \
        HANDLE block = real_##family##_reallocate(old, size_bytes, flags);                                             \
        bool is_new = block && (block != old || !(flags & LMEM_MODIFY));                                               \
        if (is_new && flags & LMEM_MODIFY) size_bytes = LocalSize(block);                                              \
        heap_end_resize(&resize, handle_use(), is_new ? block : NULL, size_bytes, is_new);                             \
        return block;                                                                                                  \
    }                                                                                                                  \
                                                                                                                       \
    static HANDLE family##_free(HANDLE block)                                                                          \
    {                                                                                                                  \
        if (block && heap_is_recorded())                                                                               \
            heap_record_free(handle_use(), block, HEAP_FREED_BYTES(handle_bytes(block)), CALLER);                      \
        return real_##family##_free(block);                                                                            \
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
    if (local->resizing) record_release(local->resizing);
    local->resizing = NULL;
    local->in_runtime = NULL;
    if (call.heap && exception_code == STATUS_NO_MEMORY)
        heap_record_alloc(heap_use_of(call.heap), NULL, call.size_bytes, call.caller);
}

struct hook heap_hooks[] = {
    HOOK("RtlAllocateHeap", allocate, real_allocate, 0),
    HOOK("RtlReAllocateHeap", reallocate, real_reallocate, 0),
    HOOK("RtlFreeHeap", release, real_free, 0),
    HOOK("RtlDestroyHeap", nt_destroy, real_nt_destroy, 0),
    HOOK("HeapAlloc", allocate, unused_real, 0),
    HOOK("HeapReAlloc", reallocate, unused_real, 0),
    HOOK("HeapFree", release, unused_real, 0),
    HOOK("HeapDestroy", destroy, real_destroy, 0),
    HOOK("LocalAlloc", local_allocate, real_local_allocate, 0),
    HOOK("LocalReAlloc", local_reallocate, real_local_reallocate, 0),
    HOOK("LocalFree", local_free, real_local_free, 0),
    HOOK("GlobalAlloc", global_allocate, real_global_allocate, 0),
    HOOK("GlobalReAlloc", global_reallocate, real_global_reallocate, 0),
    HOOK("GlobalFree", global_free, real_global_free, 0),
    HOOKS_END,
};
