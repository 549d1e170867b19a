/* Memory, time and waiting. */
#include "agent/clock.h"
#include "agent/reserve.h"
#include "agent/windows/port.h"

#include <psapi.h>

enum { REGION_BYTES = 64 << 10 }; /* What every region is aligned to. */

#define SENDER_NAP_NS (250 * NS_PER_MS)

#ifdef _MSC_VER
PLATFORM_NOINLINE uintptr_t windows_callers_pc(void)
{
    return (uintptr_t)_ReturnAddress();
}

PLATFORM_NOINLINE uintptr_t windows_callers_sp(void)
{
    return (uintptr_t)_AddressOfReturnAddress() + sizeof(uintptr_t);
}

/* mov rax, rbp; ret. MSVC has neither an intrinsic for that register nor inline assembly. */
#pragma section(".text$heapwire", read, execute)
__declspec(allocate(".text$heapwire")) const unsigned char windows_read_rbp_code[] = {0x48, 0x89, 0xe8, 0xc3};
#endif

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
    return pages ? pages : reserve_take(size_bytes);
}

void platform_unmap(void *address, size_t size_bytes)
{
    (void)size_bytes;
    SIZE_T whole = 0;
    if (!reserve_holds(address)) nt.NtFreeVirtualMemory(NT_OWN_PROCESS, &address, &whole, MEM_RELEASE);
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

uint64_t platform_now_ns(void)
{
    LARGE_INTEGER count, frequency;
    QueryPerformanceFrequency(&frequency);
    QueryPerformanceCounter(&count);
    uint64_t ticks = (uint64_t)count.QuadPart, per_second = (uint64_t)frequency.QuadPart;
    return ticks / per_second * NS_PER_S + ticks % per_second * NS_PER_S / per_second;
}

static bool processor_has(unsigned leaf, int edx_bit)
{
    enum { EAX, EBX, ECX, EDX };
    int registers[4];
    __cpuid(registers, (int)(leaf & 0x80000000U));
    if ((unsigned)registers[EAX] < leaf) return false;
    __cpuid(registers, (int)leaf);
    return registers[EDX] >> edx_bit & 1;
}

/* Windows does not say what its own clock is built on. It keeps invariant counters in step across cores, and the sender
 * notices one that is not. */
bool platform_counter_is_sound(void)
{
    enum { RDTSCP_BIT = 27, INVARIANT_BIT = 8 };
    static bool is_sound;
    return is_sound = is_sound || (processor_has(0x80000001U, RDTSCP_BIT) && processor_has(0x80000007U, INVARIANT_BIT));
}

/* Returns false if the time ran out. */
static bool wait_once(atomic_uint *word, unsigned expected, uint64_t timeout_ns)
{
    LARGE_INTEGER timeout = {.QuadPart = -(int64_t)(timeout_ns / 100)};
    return nt.RtlWaitOnAddress(word, &expected, sizeof expected, &timeout) != (NTSTATUS)STATUS_TIMEOUT;
}

static void wait_as_sender(atomic_uint *word, unsigned expected, uint64_t timeout_ns)
{
    for (bool woken = false; timeout_ns && !woken;) {
        uint64_t nap_ns = timeout_ns < SENDER_NAP_NS ? timeout_ns : SENDER_NAP_NS;
        timeout_ns -= nap_ns;
        windows_keep_process_mortal();
        windows_sender_rests();
        woken = wait_once(word, expected, nap_ns);
        windows_sender_wakes();
    }
}

void platform_wait(atomic_uint *word, unsigned expected, uint64_t timeout_ns)
{
    if (windows_local()->is_standing_in) return; /* Its caller decides when to go on. */
    if (platform_local()->is_agent)
        wait_as_sender(word, expected, timeout_ns);
    else if (!windows_stand_in(word, expected))
        wait_once(word, expected, timeout_ns);
}

void platform_wake(atomic_uint *word)
{
    /* A thread that was ended may have held the lock of the waiters' list. */
    if (!windows_is_alone()) nt.RtlWakeAddressAll(word);
}
