/* The agent's own memory, and the size of the process. */
#include "agent/base/emergency.h"
#include "agent/platform.h"
#include "agent/windows/os/nt.h"

#include <psapi.h>

enum { REGION_BYTES = 64 << 10 }; /* What every region is aligned to. */

static void *map_at(void *address, SIZE_T size_bytes)
{
    NTSTATUS status =
        nt.NtAllocateVirtualMemory(NT_OWN_PROCESS, &address, 0, &size_bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    return status < 0 ? NULL : address;
}

void *platform_map(size_t size_bytes)
{
    /* Far from where the OS puts the title's regions, or ours would fill a hole that the title means to take again. */
    static _Atomic uintptr_t next_place = (uintptr_t)0x2a5 << 36;
    uintptr_t place = atomic_fetch_add(&next_place, (size_bytes + REGION_BYTES - 1) / REGION_BYTES * REGION_BYTES);
    void *pages = map_at((void *)place, size_bytes);
    if (!pages) pages = map_at(NULL, size_bytes);
    return pages ? pages : emergency_take(size_bytes);
}

void platform_unmap(void *address, size_t size_bytes)
{
    (void)size_bytes;
    SIZE_T whole = 0;
    if (!emergency_holds(address)) nt.NtFreeVirtualMemory(NT_OWN_PROCESS, &address, &whole, MEM_RELEASE);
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
