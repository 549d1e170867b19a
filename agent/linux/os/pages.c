#include "agent/linux/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "agent/base/emergency.h"
#include "agent/linux/os/filters.h"
#include "agent/linux/os/processor.h"
#include "agent/platform.h"

enum { LARGEST_PAGE_BYTES = 64 << 10, PRIVATE_PAGES = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

/* AddressSanitizer knows nothing of pages from a bare system call, so each mapping gets a tail that it watches. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { RED_ZONE_BYTES = 256 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size_bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size_bytes) ((void)0)
enum { RED_ZONE_BYTES = 0 };
#endif

static _Atomic uintptr_t used_bytes;
static atomic_bool expects_locking;

/* Far from where the OS puts the title's mappings, or ours would fill a hole that the title means to map again. */
static uintptr_t first_address(void)
{
    return (uintptr_t)0x2a5 << (processor_address_bits() - 11);
}

struct range pages_own_range(void)
{
    return (struct range){first_address(), first_address() + used_bytes};
}

bool pages_expect_locking(bool is_expected)
{
    return atomic_exchange(&expects_locking, is_expected);
}

/* A new mapping is locked whole, and counts against the title's limit. One that grows stays as it was. */
static long map_unlocked(uintptr_t hint, size_t size_bytes, size_t page_bytes)
{
    long page = QUIET_SYSCALL(SYS_mmap, hint, page_bytes, PROT_READ | PROT_WRITE, PRIVATE_PAGES, -1, 0L);
    if (page < 0) return page;
    QUIET_SYSCALL(SYS_munlock, page, page_bytes);
    long result = QUIET_SYSCALL(SYS_mremap, page, page_bytes, size_bytes, MREMAP_MAYMOVE, 0L);
    if (result < 0) QUIET_SYSCALL(SYS_munmap, page, page_bytes);
    return result;
}

static void *map_from_os(size_t size_bytes)
{
    size_t page_bytes = (size_t)getpagesize();
    uintptr_t hint = first_address() + atomic_fetch_add(&used_bytes, (size_bytes + page_bytes - 1) & ~(page_bytes - 1));
    long result = expects_locking ? map_unlocked(hint, size_bytes, page_bytes) : -1;
    if (result < 0) result = QUIET_SYSCALL(SYS_mmap, hint, size_bytes, PROT_READ | PROT_WRITE, PRIVATE_PAGES, -1, 0L);
    return result < 0 ? NULL : (void *)result;
}

void *pages_map_stack(size_t size_bytes)
{
    void *pages = map_from_os(size_bytes);
    if (pages) QUIET_SYSCALL(SYS_mprotect, pages, (size_t)LARGEST_PAGE_BYTES, PROT_NONE);
    return pages;
}

void *platform_map(size_t size_bytes)
{
    char *pages = map_from_os(size_bytes + RED_ZONE_BYTES);
    if (!pages) return emergency_take(size_bytes);
    ASAN_POISON_MEMORY_REGION(pages + size_bytes, RED_ZONE_BYTES);
    return pages;
}

void platform_unmap(void *address, size_t size_bytes)
{
    if (emergency_holds(address)) return;
    ASAN_UNPOISON_MEMORY_REGION((char *)address + size_bytes, RED_ZONE_BYTES);
    QUIET_SYSCALL(SYS_munmap, address, size_bytes + RED_ZONE_BYTES);
}

void platform_decommit(void *pages, size_t size_bytes)
{
    platform_discard(pages, size_bytes);
}

bool platform_recommit(void *pages, size_t size_bytes)
{
    (void)pages, (void)size_bytes;
    return true;
}

bool pages_are_mapped(void *address, size_t size_bytes)
{
    return QUIET_SYSCALL(SYS_msync, address, size_bytes, MS_ASYNC) == 0;
}
