/* The agent's own memory, and the size of the process. */
#include "agent/windows/os/pages.h"

#include "agent/base/emergency.h"
#include "agent/platform.h"
#include "agent/windows/os/nt.h"

#include <psapi.h>

enum { REGION_BYTES = 64 << 10 }; /* What every region is aligned to. */
enum { MAX_STRAYS = 4096 };

/* Far from where the OS puts the title's regions, or ours would fill a hole that the title means to take again. */
#define FIRST_PLACE ((uintptr_t)0x2a5 << 36)

static _Atomic uintptr_t next_place = FIRST_PLACE;

/* Once a place has turned out to be the title's, the agent's pages are listed instead. */
static _Atomic uintptr_t first_taken_place = UINTPTR_MAX;
static _Atomic(void *) strays[MAX_STRAYS];

static void replace_stray(void *old, void *pages)
{
    for (size_t i = 0; i < MAX_STRAYS; i++)
        if (atomic_load(&strays[i]) == old && atomic_compare_exchange_strong(&strays[i], &(void *){old}, pages)) return;
}

static bool is_in_own_places(const void *pages)
{
    uintptr_t place = (uintptr_t)pages;
    return place >= FIRST_PLACE && place < atomic_load(&next_place) && place < atomic_load(&first_taken_place);
}

bool pages_are_own(const void *allocation_base)
{
    for (size_t i = 0; atomic_load(&first_taken_place) != UINTPTR_MAX && i < MAX_STRAYS; i++)
        if (atomic_load(&strays[i]) == allocation_base) return true;
    return is_in_own_places(allocation_base);
}

static void *map_at(void *address, SIZE_T size_bytes)
{
    NTSTATUS status =
        nt.NtAllocateVirtualMemory(NT_OWN_PROCESS, &address, 0, &size_bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    return status < 0 ? NULL : address;
}

void *platform_map(size_t size_bytes)
{
    uintptr_t place = atomic_fetch_add(&next_place, (size_bytes + REGION_BYTES - 1) / REGION_BYTES * REGION_BYTES);
    void *pages = map_at((void *)place, size_bytes);
    if (!pages && (pages = map_at(NULL, size_bytes))) {
        uintptr_t seen = UINTPTR_MAX;
        while (place < seen && !atomic_compare_exchange_weak(&first_taken_place, &seen, place)) continue;
    }
    if (pages && !is_in_own_places(pages)) replace_stray(NULL, pages);
    return pages ? pages : emergency_take(size_bytes);
}

void platform_unmap(void *address, size_t size_bytes)
{
    (void)size_bytes;
    SIZE_T whole = 0;
    if (emergency_holds(address)) return;
    if (atomic_load(&first_taken_place) != UINTPTR_MAX) replace_stray(address, NULL);
    nt.NtFreeVirtualMemory(NT_OWN_PROCESS, &address, &whole, MEM_RELEASE);
}

void platform_decommit(void *pages, size_t size_bytes)
{
    SIZE_T size = size_bytes;
    nt.NtFreeVirtualMemory(NT_OWN_PROCESS, &pages, &size, MEM_DECOMMIT);
}

bool platform_recommit(void *pages, size_t size_bytes)
{
    SIZE_T size = size_bytes;
    return nt.NtAllocateVirtualMemory(NT_OWN_PROCESS, &pages, 0, &size, MEM_COMMIT, PAGE_READWRITE) >= 0;
}

bool platform_memory(struct platform_memory *out)
{
    DWORD saved_error = GetLastError();
    PROCESS_MEMORY_COUNTERS counters;
    bool known = K32GetProcessMemoryInfo(NT_OWN_PROCESS, &counters, sizeof counters);
    if (known)
        *out = (struct platform_memory){.resident_bytes = counters.WorkingSetSize,
                                        .private_bytes = counters.PagefileUsage};
    SetLastError(saved_error);
    return known;
}
