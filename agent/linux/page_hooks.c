/* The calls that map, protect and release pages. Those that the C library makes itself do not come through here. */
#include <errno.h>
#include <stdarg.h>

#include "agent/linux/heap.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

/* Pages that the allocator maps for a block of the agent's go on to serve the title, so only the sender is left out,
 * and the stacks that an old libpthread maps for the agent's threads. Inlined, this has the hook's return address. */
PLATFORM_INLINE bool pages_are_recorded(void)
{
    return record_wants(KIND_VIRTUAL) && !linux_local.is_agent &&
           !(linux_heap_state == HEAP_AGENT &&
             module_holds(&next_threads_module, (uintptr_t)__builtin_return_address(0)));
}

/* For a call that has just failed. EAGAIN means that too much is locked. */
static bool is_want_of_memory(void)
{
    return (errno == ENOMEM || errno == EAGAIN) && pages_are_recorded();
}

static Heapwire__FailedAllocator allocator_of_mapping(int protection, int flags)
{
    return !(flags & MAP_ANONYMOUS)  ? FAILED_IN(MAPPED)
           : protection == PROT_NONE ? FAILED_IN(RESERVED)
                                     : FAILED_IN(VIRTUAL);
}

LINUX_EXPORT void *mmap(void *hint, size_t size_bytes, int protection, int flags, int file, off_t offset)
{
    void *address = next()->mmap(hint, size_bytes, protection, flags, file, offset);
    if (address != MAP_FAILED && pages_are_recorded())
        record_event(
            KIND_VIRTUAL, CALLER,
            (struct event){EVENT(MMAP), 0, (uintptr_t)address, size_bytes, 2, {(unsigned)protection, (unsigned)flags}});
    if (address == MAP_FAILED && is_want_of_memory())
        record_failure(allocator_of_mapping(protection, flags), 0, size_bytes, &CALLER);
    return address;
}

LINUX_EXPORT void *mmap64(void *hint, size_t size_bytes, int protection, int flags, int file, off64_t offset)
    __attribute__((alias("mmap")));

static int end_attempt(const struct attempt *attempt, int result)
{
    record_end_attempt(KIND_VIRTUAL, attempt, result == 0);
    return result;
}

LINUX_EXPORT int munmap(void *address, size_t size_bytes)
{
    if (!pages_are_recorded()) return next()->munmap(address, size_bytes);
    struct attempt attempt = record_begin_attempt(
        KIND_VIRTUAL, CALLER, (struct event){EVENT(MUNMAP), 0, (uintptr_t)address, size_bytes, 0, {0}});
    return end_attempt(&attempt, next()->munmap(address, size_bytes));
}

LINUX_EXPORT int madvise(void *address, size_t size_bytes, int advice)
{
    if (!pages_are_recorded()) return next()->madvise(address, size_bytes, advice);
    struct attempt attempt = record_begin_attempt(
        KIND_VIRTUAL, CALLER, (struct event){EVENT(MADVISE), 0, (uintptr_t)address, size_bytes, 1, {(unsigned)advice}});
    return end_attempt(&attempt, next()->madvise(address, size_bytes, advice));
}

LINUX_EXPORT int mprotect(void *address, size_t size_bytes, int protection)
{
    if (!pages_are_recorded()) return next()->mprotect(address, size_bytes, protection);
    struct event event = {EVENT(MPROTECT), 0, (uintptr_t)address, size_bytes, 1, {(unsigned)protection}};
    if (protection == PROT_NONE) {
        struct attempt attempt = record_begin_attempt(KIND_VIRTUAL, CALLER, event);
        return end_attempt(&attempt, next()->mprotect(address, size_bytes, protection));
    }
    int result = next()->mprotect(address, size_bytes, protection);
    if (result == 0) record_event(KIND_VIRTUAL, CALLER, event);
    /* Pages that are not mapped give the same error. */
    if (result < 0 && is_want_of_memory() && linux_pages_are_mapped(address, size_bytes))
        record_failure(FAILED_IN(VIRTUAL), 0, size_bytes, &CALLER);
    return result;
}

LINUX_EXPORT void *mremap(void *old, size_t old_bytes, size_t new_bytes, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(more, void *) : NULL;
    va_end(more);
    bool may_move = flags & MREMAP_MAYMOVE; /* Otherwise a neighbour in the way gives ENOMEM too. */

    struct lane *lane = pages_are_recorded() ? record_open(KIND_VIRTUAL, 4) : NULL;
    if (!lane) {
        void *address = next()->mremap(old, old_bytes, new_bytes, flags, wanted);
        if (address != MAP_FAILED && pages_are_recorded()) record_lose(KIND_VIRTUAL, 2);
        if (address == MAP_FAILED && may_move && is_want_of_memory())
            record_failure(FAILED_IN(VIRTUAL), 0, new_bytes, &CALLER);
        return address;
    }

    /* No event of a signal handler may come between the two. */
    struct linux_errand errand;
    uint32_t stack = record_stack(lane, CALLER);
    linux_errand_begin(&errand);
    uint64_t ticks = record_hold(lane);
    void *address = next()->mremap(old, old_bytes, new_bytes, flags, wanted);
    errand.saved_errno = errno;
    if (address != MAP_FAILED) {
        uint32_t free_stack = record_free_stacks ? stack : 0;
        record_put(lane, ticks,
                   (struct event){EVENT(MREMAP_FROM), free_stack, (uintptr_t)old, old_bytes, 1, {(unsigned)flags}});
        record_put(lane, clock_ticks(),
                   (struct event){EVENT(MREMAP_TO), stack, (uintptr_t)address, new_bytes, 1, {(unsigned)flags}});
    }
    record_release(lane);
    linux_errand_end(&errand);
    if (address == MAP_FAILED && may_move && is_want_of_memory())
        record_failure(FAILED_IN(VIRTUAL), 0, new_bytes, &CALLER);
    return address;
}
