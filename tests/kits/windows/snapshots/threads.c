/* Pointers that only another thread or a fiber has, and threads that wait or work while snapshots are taken. */
#include <winsock2.h>

#include <stdatomic.h>
#include <tlhelp32.h>
#include <winternl.h>

#include "tests/kits/windows/snapshots/blocks.h"

static atomic_int ready_count, is_over;

static void await_ready(int count)
{
    while (atomic_load(&ready_count) < count) Sleep(1);
}

static void rest(void)
{
    atomic_fetch_add(&ready_count, 1);
    Sleep(INFINITE);
}

#define SPIN "lock incl %1\n1: pause; jmp 1b"

static DWORD WINAPI hold_in_registers(void *unused)
{
    uintptr_t general = hidden_block(7001), vector = hidden_block(7002);
    __asm__ volatile("notq %0; notq %2; movq %2, %%xmm3; xorq %2, %2; " SPIN
                     : "+a"(general), "+m"(ready_count), "+c"(vector));
    return 0;
}

/* The upper half of a 256-bit register is no part of a plain CONTEXT. */
static DWORD WINAPI hold_in_wide_register(void *unused)
{
    uintptr_t hidden = hidden_block(7003);
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("notq %0; vmovq %0, %%xmm1; vinsertf128 $1, %%xmm1, %%ymm4, %%ymm4\n\t"
                         "vpxor %%xmm1, %%xmm1, %%xmm1; xorq %0, %0; " SPIN
                         : "+a"(hidden), "+m"(ready_count));
    __asm__ volatile("notq %0; " SPIN : "+a"(hidden), "+m"(ready_count));
    return 0;
}

/* Leaves a pointer far below the stack frames of later calls. */
KEEP_FRAME static void lose_on_dead_stack(size_t size_bytes)
{
    void *volatile room[8 << 10];
    room[0] = (void *)~hidden_block(size_bytes);
    keep((void *)room);
}

static DWORD WINAPI hold_on_stack(void *unused)
{
    HRESULT (*describe)(HANDLE, const WCHAR *) = (void *)GetProcAddress(load("kernelbase.dll"), "SetThreadDescription");
    describe(GetCurrentThread(), L"loader");
    void *volatile local = block(7004, NULL);
    lose_on_dead_stack(7101);
    rest();
    return local != NULL;
}

/* GCC only emulates thread-local variables, so this does what other compilers do. */
extern char _tls_start;
extern ULONG _tls_index;
__attribute__((section(".tls$"), used)) static void *variable;

KEEP_FRAME static void fill_thread_data(void)
{
    char **of_modules;
    __asm__("movq %%gs:0x58, %0" : "=r"(of_modules));
    char *variables = of_modules[_tls_index];
    *(void **)(variables + ((uintptr_t)&variable - (uintptr_t)&_tls_start)) = block(7005, NULL);
    REQUIRE(FlsSetValue(FlsAlloc(NULL), block(7006, NULL)) && TlsSetValue(TlsAlloc(), block(7007, NULL)));
    DWORD slot;
    while ((slot = TlsAlloc()) < TLS_MINIMUM_AVAILABLE) continue;
    REQUIRE(TlsSetValue(slot, block(7008, NULL)));
}

static DWORD WINAPI hold_in_thread_data(void *unused)
{
    fill_thread_data();
    rest();
    return 0;
}

static DWORD WINAPI never_run(void *argument)
{
    return argument != NULL;
}

KEEP_FRAME static void start_holders(void)
{
    start_thread(hold_in_registers, NULL);
    start_thread(hold_in_wide_register, NULL);
    start_thread(hold_on_stack, NULL);
    start_thread(hold_in_thread_data, NULL);
    await_ready(4);
    REQUIRE(CreateThread(NULL, 0, never_run, block(7009, NULL), CREATE_SUSPENDED, NULL));
}

static void holders(char **arguments)
{
    start_holders();
    if (!arguments[0]) heapwire_snapshot();
}

static void *first_fiber, *volatile sleeping_fiber;

static void WINAPI hold_in_fiber(void *unused)
{
    void *volatile local = block(7001, NULL);
    lose_on_dead_stack(7101);
    SwitchToFiber(first_fiber);
    free(local);
}

static void WINAPI snapshot_in_fiber(void *unused)
{
    void *volatile local = block(7002, NULL);
    lose_on_dead_stack(7102);
    heapwire_snapshot();
    free(local);
    SwitchToFiber(first_fiber);
}

static void fibers(char **arguments)
{
    void *volatile local = block(7003, NULL);
    lose_on_dead_stack(7103);
    first_fiber = ConvertThreadToFiber(NULL);
    SwitchToFiber(sleeping_fiber = CreateFiber(0, hold_in_fiber, NULL));
    SwitchToFiber(CreateFiber(0, snapshot_in_fiber, NULL));
    free(local);
}

static struct {
    HANDLE event, read_end, write_end;
    SOCKET receiver;
} waits;

static DWORD WINAPI wait_for_event(void *unused)
{
    atomic_fetch_add(&ready_count, 1);
    REQUIRE(WaitForSingleObjectEx(waits.event, INFINITE, TRUE) == WAIT_OBJECT_0);
    return 0;
}

static DWORD WINAPI read_pipe(void *unused)
{
    char byte;
    DWORD count;
    atomic_fetch_add(&ready_count, 1);
    REQUIRE(ReadFile(waits.read_end, &byte, 1, &count, NULL) && count == 1 && byte == 'p');
    return 0;
}

static DWORD WINAPI read_socket(void *unused)
{
    char byte;
    atomic_fetch_add(&ready_count, 1);
    REQUIRE(recv(waits.receiver, &byte, 1, 0) == 1 && byte == 's');
    return 0;
}

static void blocked(char **arguments)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    REQUIRE(WSAStartup(MAKEWORD(2, 2), &(WSADATA){0}) == 0 && CreatePipe(&waits.read_end, &waits.write_end, NULL, 0));
    waits.event = CreateEventW(NULL, TRUE, FALSE, NULL);
    waits.receiver = socket(AF_INET, SOCK_DGRAM, 0);
    REQUIRE(bind(waits.receiver, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(getsockname(waits.receiver, (struct sockaddr *)&address, &(int){sizeof address}) == 0);
    HANDLE threads[] = {start_thread(wait_for_event, NULL), start_thread(read_pipe, NULL),
                        start_thread(read_socket, NULL)};
    await_ready(COUNT_OF(threads));
    for (int i = 0; i < 3; i++) {
        SetLastError(1234);
        heapwire_snapshot();
        REQUIRE(GetLastError() == 1234);
    }
    REQUIRE(SetEvent(waits.event) && WriteFile(waits.write_end, "p", 1, &(DWORD){0}, NULL));
    REQUIRE(sendto(socket(AF_INET, SOCK_DGRAM, 0), "s", 1, 0, (struct sockaddr *)&address, sizeof address) == 1);
    for (size_t i = 0; i < COUNT_OF(threads); i++) join(threads[i]);
}

/* The threads pass lists to each other, and the only pointer to a list's tail moves with a realloc(). */
static DWORD WINAPI pass_lists(void *unused)
{
    static _Atomic(void **) shared[8];
    atomic_fetch_add(&ready_count, 1);
    for (unsigned turn = GetCurrentThreadId(); !atomic_load(&is_over); turn++) {
        void **list = realloc(block(7001, block(7002, NULL)), 7003 + turn % 2 * 9000);
        void **old = atomic_exchange(&shared[turn % COUNT_OF(shared)], list);
        if (old) free(old[2]);
        free(old);
    }
    return 0;
}

static DWORD WINAPI free_argument(void *argument)
{
    free(argument);
    return 0;
}

static DWORD WINAPI come_and_go(void *unused)
{
    atomic_fetch_add(&ready_count, 1);
    while (!atomic_load(&is_over)) {
        join(start_thread(free_argument, block(7004, NULL)));
        HANDLE heap = HeapCreate(0, 0, 0);
        void *volatile local = HeapAlloc(heap, 0, 7005);
        REQUIRE(local && HeapDestroy(heap) && FreeLibrary(load("agent_plugin_first.dll")));
        REQUIRE(VirtualFree(memset(commit(1 << 20, PAGE_READWRITE), 1, 1 << 20), 0, MEM_RELEASE));
    }
    return 0;
}

static DWORD WINAPI take_snapshots(void *count)
{
    for (int i = 0; i < atoi(count); i++) heapwire_snapshot();
    return 0;
}

/* Two threads each take that many snapshots. */
static void busy(char **arguments)
{
    HANDLE threads[6];
    hidden_block(7101);
    wipe_dead_stack();
    for (size_t i = 0; i < COUNT_OF(threads); i++) threads[i] = start_thread(i < 2 ? come_and_go : pass_lists, NULL);
    await_ready(COUNT_OF(threads));
    HANDLE other = start_thread(take_snapshots, arguments[0]);
    take_snapshots(arguments[0]);
    join(other);
    atomic_store(&is_over, true);
    for (size_t i = 0; i < COUNT_OF(threads); i++) join(threads[i]);
}

/* The test stops the collector before this goes on. */
static void unanswered(char **arguments)
{
    waits.event = CreateEventW(NULL, TRUE, FALSE, NULL);
    HANDLE thread = start_thread(wait_for_event, NULL);
    await_ready(1);
    await_test();
    heapwire_snapshot();
    SetEvent(waits.event);
    join(thread);
    await_test();
}

static DWORD WINAPI keep_heap_locked(void *heap)
{
    HeapLock(heap);
    rest();
    return 0;
}

static void locked_heap(char **arguments)
{
    static void **volatile holder;
    HANDLE heap = HeapCreate(0, 0, 0);
    holder = HeapAlloc(heap, HEAP_ZERO_MEMORY, 7001);
    holder[2] = block(7002, NULL);
    hidden_block(7101);
    start_thread(keep_heap_locked, heap);
    await_ready(1);
    heapwire_snapshot();
}

static char *teb_of(DWORD thread_id)
{
    void *basics[6];
    HANDLE thread = OpenThread(THREAD_QUERY_INFORMATION, FALSE, thread_id);
    REQUIRE(LOOK_UP(GetModuleHandleA("ntdll.dll"), NtQueryInformationThread)(thread, ThreadBasicInformation, basics,
                                                                             sizeof basics, NULL) == 0);
    return basics[1];
}

/* Leaves a pointer where a signal leaves a thread's registers under Wine, in each thread, and so in the agent's too. */
static KEEP_FRAME void leave_on_signal_stacks(void)
{
    enum { OFFSET_FROM_TEB = 0x6000 };
    uintptr_t hidden = hidden_block(7101);
    HANDLE list = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    int count = 0;
    for (BOOL has = Thread32First(list, &entry); has; has = Thread32Next(list, &entry)) {
        if (entry.th32OwnerProcessID != GetCurrentProcessId()) continue;
        *(volatile uintptr_t *)(teb_of(entry.th32ThreadID) + OFFSET_FROM_TEB) = ~hidden;
        count++;
    }
    REQUIRE(count >= 2);
}

static void signal_stacks(char **arguments)
{
    heapwire_snapshot(); /* The agent's thread is running after this. */
    leave_on_signal_stacks();
    wipe_dead_stack();
}

PLAY_SCENES(SCENE(holders), SCENE(signal_stacks), SCENE(fibers), SCENE(blocked), SCENE(busy), SCENE(unanswered),
            SCENE(locked_heap))
