#include "agent/linux/hooks/page_failures.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/os/filters.h"
#include "agent/linux/stack/maps.h"

/* An old C library lacks their names. */
enum { ADVICE_FREE = 8, ADVICE_DONTNEED_LOCKED = 24 };

/* A pass over the mappings of a range. */
struct walk {
    uintptr_t start, end;
    uintptr_t done_end; /* The call has dealt with the mappings up to here. */
    int request;        /* The protection or the advice. */
    unsigned passed_count;
    bool is_refused;
};

static bool is_range(const void *address, size_t size_bytes)
{
    return size_bytes && (uintptr_t)address % (size_t)getpagesize() == 0 && size_bytes < ~(uintptr_t)address;
}

static struct walk walk_of(const void *address, size_t size_bytes, int request)
{
    uintptr_t start = (uintptr_t)address;
    return (struct walk){.start = start, .end = start + size_bytes, .done_end = start, .request = request};
}

/* 0 for a page that is mapped, -ENOMEM for one that is not, and -EBUSY for a locked one. Linux does nothing else. */
static long probe(uintptr_t page)
{
    return QUIET_SYSCALL(SYS_msync, page, (size_t)1, MS_ASYNC | MS_INVALIDATE);
}

static bool pass_protected(const struct mapping *mapping, void *context)
{
    struct walk *walk = context;
    if (mapping->end <= walk->start) return true;
    int wanted = walk->request & (PROT_READ | PROT_WRITE | PROT_EXEC);
    int implied = wanted & PROT_READ ? PROT_EXEC : 0; /* Under the personality READ_IMPLIES_EXEC. */
    if (mapping->start > walk->done_end || (mapping->protection & ~(implied & ~wanted)) != wanted) return false;
    walk->done_end = mapping->end < walk->end ? mapping->end : walk->end;
    return walk->done_end < walk->end;
}

size_t page_failures_protected_bytes(void *address, size_t size_bytes, int protection, int error)
{
    if (error == EINVAL || size_bytes <= (size_t)getpagesize() || !is_range(address, size_bytes)) return 0;
    struct walk walk = walk_of(address, size_bytes, protection);
    if (probe(walk.start) == -ENOMEM) return 0;
    return maps_each_unlocked(pass_protected, &walk) ? walk.done_end - walk.start : PAGE_FAILURES_UNKNOWN;
}

static bool pass_discarded(const struct mapping *mapping, void *context)
{
    struct walk *walk = context;
    if (mapping->end <= walk->start) return true;
    if (mapping->start >= walk->end) return false;
    walk->is_refused = walk->request == ADVICE_FREE ? mapping->is_shared || mapping->inode
                                                    : walk->request == MADV_REMOVE && !mapping->is_shared;
    if (!walk->is_refused && walk->request != ADVICE_DONTNEED_LOCKED)
        walk->is_refused = probe(mapping->start) == -EBUSY;
    if (walk->is_refused) return false;
    walk->passed_count++;
    walk->done_end = mapping->end;
    return true;
}

size_t page_failures_discarded_bytes(void *address, size_t size_bytes, int advice, int error)
{
    if (advice != MADV_DONTNEED && advice != ADVICE_FREE && advice != MADV_REMOVE && advice != ADVICE_DONTNEED_LOCKED)
        return 0;
    if (size_bytes <= (size_t)getpagesize() || !is_range(address, size_bytes)) return 0;
    if (error == ENOMEM) return size_bytes; /* It goes on past a hole, and tells of that last. */

    /* These two fail again and again: a title that locks all its memory, and advice that the kernel does not know. */
    struct walk walk = walk_of(address, size_bytes, advice);
    long first = probe(walk.start);
    if (first == -EBUSY && advice != ADVICE_DONTNEED_LOCKED) return 0;
    if (QUIET_SYSCALL(SYS_madvise, address, (size_t)0, advice) < 0) return 0;

    if (!maps_each_unlocked(pass_discarded, &walk)) return PAGE_FAILURES_UNKNOWN;
    if (walk.passed_count + walk.is_refused <= 1) return 0;
    bool saw_locks = first == 0 || first == -ENOMEM || first == -EBUSY;
    return walk.is_refused && saw_locks ? walk.done_end - walk.start : PAGE_FAILURES_UNKNOWN;
}

static bool pass_unmapped(const struct mapping *mapping, void *context)
{
    struct walk *walk = context;
    if (mapping->end <= walk->start) return true;
    walk->passed_count += mapping->start < walk->end;
    return false;
}

size_t page_failures_unmapped_bytes(void *address, size_t size_bytes)
{
    if (!is_range(address, size_bytes)) return 0;
    struct walk walk = walk_of(address, size_bytes, 0);
    long first = probe(walk.start);
    if (first == 0 || first == -EBUSY) return 0;
    if (!maps_each_unlocked(pass_unmapped, &walk)) return PAGE_FAILURES_UNKNOWN;
    return walk.passed_count ? 0 : size_bytes;
}
