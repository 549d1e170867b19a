#include "agent/stack/os.h"

#include "agent/windows/port.h"

void *os_map(size_t size_bytes)
{
    return platform_map(size_bytes);
}

void *os_map_table(size_t size_bytes)
{
    return platform_map(size_bytes);
}

void os_discard(void *pages, size_t size_bytes)
{
    SIZE_T size = size_bytes;
    nt.NtAllocateVirtualMemory(NT_OWN_PROCESS, &pages, 0, &size, MEM_RESET, PAGE_READWRITE);
}

bool os_is_readable(uintptr_t address)
{
    const NT_TIB *stack = (const NT_TIB *)NtCurrentTeb();
    if (address >= (uintptr_t)stack->StackLimit && address < (uintptr_t)stack->StackBase - 7) return true;
    MEMORY_BASIC_INFORMATION pages;
    for (uintptr_t byte = address; byte - address < 8; byte += 7)
        if (!nt_query_pages((const void *)byte, &pages) || pages.State != MEM_COMMIT ||
            pages.Protect & (PAGE_NOACCESS | PAGE_EXECUTE | PAGE_GUARD))
            return false;
    return true;
}

void os_sleep_briefly(void)
{
    if (!SwitchToThread()) Sleep(1);
}

uintptr_t os_thread(void)
{
    return GetCurrentThreadId();
}

/* What is left once ExitProcess() has ended the other threads counts as another process. */
long os_process(void)
{
    return windows_is_alone();
}
