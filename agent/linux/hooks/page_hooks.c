/* The calls that map, protect and release pages. Those that the C library makes itself do not come through here. */
#include <errno.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "agent/linux/hooks/page_failures.h"
#include "agent/linux/hooks/page_hooks.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/linux/os/pages.h"
#include "agent/linux/os/proc.h"
#include "agent/linux/snapshot/unrecorded.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif

enum { NO_KEY = -1, SIZE_FLAGS_SHIFT = 26 };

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

static PLATFORM_COLD uint64_t default_huge_page_bytes(void)
{
    enum { TEXT_BYTES = 16 << 10 };
    static _Atomic uint64_t known_bytes;
    char *text = atomic_load(&known_bytes) ? NULL : platform_map(TEXT_BYTES);
    if (text) {
        proc_read_file("/proc/meminfo", text, TEXT_BYTES);
        atomic_store(&known_bytes, proc_number(text, "\nHugepagesize:") << 10);
        platform_unmap(text, TEXT_BYTES);
    }
    return atomic_load(&known_bytes);
}

/* The kernel rounds a mapping of huge pages up to their size. This gives it where the flags do not, and otherwise 0. */
static uint64_t huge_page_bytes(const void *address, int flags, int file)
{
    enum { LEAST_HUGE_PAGE_BYTES = 64 << 10 };
    bool is_file = !(flags & MAP_ANONYMOUS);
    if ((uintptr_t)address % LEAST_HUGE_PAGE_BYTES) return 0;
    if (!is_file && (!(flags & MAP_HUGETLB) || (unsigned)flags >> SIZE_FLAGS_SHIFT)) return 0;
    int saved_errno = errno;
    uint64_t size_bytes = 0;
    struct statfs system;
    if (!is_file)
        size_bytes = default_huge_page_bytes();
    else if (fstatfs(file, &system) == 0 && system.f_type == HUGETLBFS_MAGIC)
        size_bytes = (uint64_t)system.f_bsize;
    errno = saved_errno;
    return size_bytes;
}

/* Records a call that has failed as one on just the bytes that it took effect on. */
static PLATFORM_COLD void end_failed_attempt(struct attempt attempt, size_t done_bytes)
{
    attempt.event.size_bytes = done_bytes;
    record_end_attempt(KIND_VIRTUAL, &attempt, done_bytes && done_bytes != PAGE_FAILURES_UNKNOWN);
    if (done_bytes == PAGE_FAILURES_UNKNOWN) record_lose(KIND_VIRTUAL, 1);
}

/* A call that is to replace pages may unmap them and then fail. */
static PLATFORM_COLD void record_failed_replacement(void *address, size_t size_bytes, const struct caller *caller)
{
    struct attempt attempt =
        record_begin_attempt(KIND_VIRTUAL, *caller, (struct event){EVENT(MUNMAP), 0, (uintptr_t)address, 0, 1, {true}});
    end_failed_attempt(attempt, page_failures_unmapped_bytes(address, size_bytes));
}

static PLATFORM_COLD size_t mapping_bytes(const void *address, size_t size_bytes, int flags, int file)
{
    unsigned shift = flags & MAP_HUGETLB ? (unsigned)flags >> SIZE_FLAGS_SHIFT : 0;
    uint64_t page_bytes = shift ? (uint64_t)1 << shift : huge_page_bytes(address, flags, file);
    return page_bytes ? (size_bytes + page_bytes - 1) & ~(page_bytes - 1) : size_bytes;
}

LINUX_EXPORT void *mmap(void *hint, size_t size_bytes, int protection, int flags, int file, off_t offset)
{
    void *address = next()->mmap(hint, size_bytes, protection, flags, file, offset);
    if (address != MAP_FAILED && pages_are_recorded()) {
        struct event event = {EVENT(MMAP), 0, (uintptr_t)address,
                              size_bytes,  2, {(unsigned)protection, (unsigned)flags}};
        event.extras[0] |= pages_owner(RETURN_ADDRESS());
        event.extras[2] = huge_page_bytes(address, flags, file);
        event.extra_count += event.extras[2] != 0;
        record_event(KIND_VIRTUAL, CALLER, event);
    }
    if (address != MAP_FAILED && linux_local.heap_state == HEAP_AGENT && flags & MAP_ANONYMOUS &&
        !(flags & (MAP_FIXED | MAP_STACK)))
        unrecorded_add_mapping(address, size_bytes);
    if (address == MAP_FAILED && is_want_of_memory())
        record_failure(allocator_of_mapping(protection, flags), 0, size_bytes, &CALLER);
    if (address == MAP_FAILED && (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED && pages_are_recorded())
        record_failed_replacement(hint, mapping_bytes(hint, size_bytes, flags, file), &CALLER);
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
    unrecorded_remove_mapping(address, size_bytes);
    if (!pages_are_recorded()) return next()->munmap(address, size_bytes);
    struct attempt attempt = record_begin_attempt(
        KIND_VIRTUAL, CALLER, (struct event){EVENT(MUNMAP), 0, (uintptr_t)address, size_bytes, 0, {0}});
    return end_attempt(&attempt, next()->munmap(address, size_bytes));
}

PLATFORM_INLINE int advise(void *address, size_t size_bytes, int advice, struct caller caller)
{
    if (!pages_are_recorded()) return next()->madvise(address, size_bytes, advice);
    struct attempt attempt = record_begin_attempt(
        KIND_VIRTUAL, caller, (struct event){EVENT(MADVISE), 0, (uintptr_t)address, size_bytes, 1, {(unsigned)advice}});
    int result = next()->madvise(address, size_bytes, advice);
    if (result == 0) return end_attempt(&attempt, result);
    end_failed_attempt(attempt, page_failures_discarded_bytes(address, size_bytes, advice, errno));
    return result;
}

LINUX_EXPORT int madvise(void *address, size_t size_bytes, int advice)
{
    return advise(address, size_bytes, advice, CALLER);
}

/* The C library ignores POSIX_MADV_DONTNEED, which must not lose data, and hands any other advice to the kernel. */
LINUX_EXPORT int posix_madvise(void *address, size_t size_bytes, int advice)
{
    int saved_errno = errno;
    int error = advice == POSIX_MADV_DONTNEED || advise(address, size_bytes, advice, CALLER) == 0 ? 0 : errno;
    errno = saved_errno;
    return error;
}

/* An old C library has no pkey_mprotect() to go on to. With no key it is mprotect(), also on an old kernel. */
static int protect_unrecorded(void *address, size_t size_bytes, int protection, int key)
{
    if (key == NO_KEY) return next()->mprotect(address, size_bytes, protection);
    return (int)next()->syscall(SYS_pkey_mprotect, address, size_bytes, protection, key);
}

PLATFORM_INLINE int protect(void *address, size_t size_bytes, int protection, int key, struct caller caller)
{
    if (!pages_are_recorded()) return protect_unrecorded(address, size_bytes, protection, key);
    struct event event = {EVENT(MPROTECT), 0, (uintptr_t)address, size_bytes, 1, {(unsigned)protection}};
    if (protection == PROT_NONE) {
        struct attempt attempt = record_begin_attempt(KIND_VIRTUAL, caller, event);
        int result = protect_unrecorded(address, size_bytes, protection, key);
        if (result == 0) return end_attempt(&attempt, result);
        end_failed_attempt(attempt, page_failures_protected_bytes(address, size_bytes, protection, errno));
        return result;
    }
    int result = protect_unrecorded(address, size_bytes, protection, key);
    if (result == 0) {
        record_event(KIND_VIRTUAL, caller, event);
        return 0;
    }
    size_t done_bytes = page_failures_protected_bytes(address, size_bytes, protection, errno);
    if (done_bytes) end_failed_attempt(record_begin_attempt(KIND_VIRTUAL, caller, event), done_bytes);
    /* Pages that are not mapped give the same error. */
    if (is_want_of_memory() && pages_are_mapped(address, size_bytes))
        record_failure(FAILED_IN(VIRTUAL), 0, size_bytes, &caller);
    return result;
}

LINUX_EXPORT int mprotect(void *address, size_t size_bytes, int protection)
{
    return protect(address, size_bytes, protection, NO_KEY, CALLER);
}

LINUX_EXPORT int pkey_mprotect(void *address, size_t size_bytes, int protection, int key)
{
    return protect(address, size_bytes, protection, key, CALLER);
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
        if (address == MAP_FAILED && (flags & MREMAP_FIXED) && pages_are_recorded())
            record_failed_replacement(wanted, new_bytes, &CALLER);
        return address;
    }

    /* No event of a signal handler may come between the two. */
    struct agent_scope scope;
    uint32_t stack = record_stack(lane, CALLER);
    agent_scope_enter(&scope);
    uint64_t ticks = record_hold(lane);
    void *address = next()->mremap(old, old_bytes, new_bytes, flags, wanted);
    scope.saved_errno = errno;
    if (address != MAP_FAILED) {
        uint32_t free_stack = record_free_stacks ? stack : 0;
        buffer_put(lane, ticks,
                   (struct event){EVENT(MREMAP_FROM), free_stack, (uintptr_t)old, old_bytes, 1, {(unsigned)flags}});
        buffer_put(lane, stamp_take(lane),
                   (struct event){EVENT(MREMAP_TO), stack, (uintptr_t)address, new_bytes, 1, {(unsigned)flags}});
    }
    record_release(lane);
    agent_scope_leave(&scope);
    if (address == MAP_FAILED && may_move && is_want_of_memory())
        record_failure(FAILED_IN(VIRTUAL), 0, new_bytes, &CALLER);
    if (address == MAP_FAILED && (flags & MREMAP_FIXED)) record_failed_replacement(wanted, new_bytes, &CALLER);
    return address;
}
