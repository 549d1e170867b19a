/* The ways in which a title ends. Each scene first leaks LEAK_COUNT blocks. */
#include <signal.h>

#include "tests/kits/windows/agent/title.h"

enum { LEAK_BYTES = 7001, LEAK_COUNT = 500, LINGERING_BYTES = 7101, EXIT_CODE = 42 };

__declspec(dllimport) void linger(size_t size_bytes, long count);

static void leak(void)
{
    for (int i = 0; i < LEAK_COUNT; i++) keep(malloc(LEAK_BYTES));
}

static void leak_and_linger(void)
{
    linger(LINGERING_BYTES, 100);
    leak();
}

static void returns(char **arguments)
{
    leak_and_linger();
}

static void exits(char **arguments)
{
    leak_and_linger();
    ExitProcess(EXIT_CODE);
}

static void terminates(char **arguments)
{
    leak();
    TerminateProcess(GetCurrentProcess(), EXIT_CODE);
}

static void aborts(char **arguments)
{
    leak();
    abort();
}

static void fail_fast(int signal_number)
{
    __asm__ volatile("int $0x29" : : "c"(FAST_FAIL_FATAL_APP_EXIT));
}

/* Microsoft's abort() ends so, but Wine's exits. */
static void aborts_by_fast_fail(char **arguments)
{
    signal(SIGABRT, fail_fast);
    aborts(arguments);
}

/* What Microsoft's runtime does for std::terminate(), assert() and an invalid parameter, without a call to abort()
 * that a hook could see. */
static void fails_fast_in_its_runtime(char **arguments)
{
    leak();
    IsProcessorFeaturePresent(PF_FASTFAIL_AVAILABLE);
    fail_fast(SIGABRT);
}

static void lists_features(char **arguments)
{
    for (DWORD feature = 0; feature < 64; feature++) IsProcessorFeaturePresent(feature);
    leak_and_linger();
}

static void fails_fast_for_memory(char **arguments)
{
    leak();
    if (!keep(malloc((size_t)1 << 60))) fail_fast(SIGABRT);
}

static void raises_fail_fast(char **arguments)
{
    leak();
    RaiseFailFastException(NULL, NULL, 0);
}

static void crashes(char **arguments)
{
    leak();
    *(volatile int *)keep(NULL) = 1;
}

static volatile bool goes_deeper = true;

KEEP_FRAME static void recurse(void)
{
    char room[1000];
    keep(room);
    if (goes_deeper) recurse();
}

static void overflows(char **arguments)
{
    /* Wine needs more room to raise the exception than it leaves, and does not move the guard page by itself. */
    ULONG_PTR low, high;
    REQUIRE(SetThreadStackGuarantee(&(ULONG){32 << 10}));
    GetCurrentThreadStackLimits(&low, &high);
    REQUIRE(VirtualAlloc((void *)(low + (40 << 10)), 1, MEM_COMMIT, PAGE_READWRITE | PAGE_GUARD));
    leak();
    recurse();
}

static void loses_its_thread(char **arguments)
{
    leak();
    TerminateThread(GetCurrentThread(), EXIT_CODE);
}

static LONG WINAPI leak_and_give_up(EXCEPTION_POINTERS *exception)
{
    leak();
    return EXCEPTION_EXECUTE_HANDLER;
}

static LONG WINAPI go_on(EXCEPTION_POINTERS *exception)
{
    return EXCEPTION_CONTINUE_EXECUTION;
}

static void crashes_with_filter(char **arguments)
{
    SetUnhandledExceptionFilter(go_on);
    REQUIRE(SetUnhandledExceptionFilter(leak_and_give_up) == go_on);
    RaiseException(0x80000000 + EXIT_CODE, EXCEPTION_NONCONTINUABLE, 0, NULL);
}

static void recovers(char **arguments)
{
    SetUnhandledExceptionFilter(go_on);
    RaiseException(0x80000000 + EXIT_CODE, 0, 0, NULL);
    leak_and_linger();
}

static DWORD WINAPI outlive(void *main_thread)
{
    join(main_thread);
    leak_and_linger();
    return EXIT_CODE;
}

static void ends_its_threads(char **arguments)
{
    start_thread(outlive, OpenThread(SYNCHRONIZE, FALSE, GetCurrentThreadId()));
    ExitThread(1);
}

/* With a heap of its own, whose lock nobody needs once the thread has been ended. */
static DWORD WINAPI resize_for_ever(void *started)
{
    HANDLE heap = HeapCreate(0, 0, 0);
    void *block = HeapAlloc(heap, 0, 1);
    for (size_t i = 0; block; i++) {
        block = HeapReAlloc(heap, 0, block, 1 + i % 3000);
        if (i == 1000) SetEvent(started);
    }
    return 1;
}

static void exits_among_threads(char **arguments)
{
    HANDLE started = CreateEventA(NULL, FALSE, FALSE, NULL);
    for (int i = 0; i < 4; i++) {
        start_thread(resize_for_ever, started);
        WaitForSingleObject(started, INFINITE);
    }
    exits(arguments);
}

/* COUNT: frees that many small blocks after the sender has gone. */
static void frees_much_at_exit(char **arguments)
{
    linger(77, atol(arguments[0]));
    leak();
}

/* COUNT: makes that many events when the test has had its turn. */
static void waits(char **arguments)
{
    leak_and_linger();
    await_test();
    churn(77, atol(arguments[0]) / 2);
    puts("done");
    exit(EXIT_CODE);
}

/* AGENT [wait] */
static void loads_the_agent(char **arguments)
{
    FreeLibrary(load(arguments[0]));
    leak_and_linger();
    if (arguments[1]) await_test();
}

PLAY_SCENES(SCENE(loads_the_agent), SCENE(returns), SCENE(exits), SCENE(terminates), SCENE(aborts),
            SCENE(aborts_by_fast_fail), SCENE(fails_fast_in_its_runtime), SCENE(lists_features),
            SCENE(fails_fast_for_memory), SCENE(raises_fail_fast), SCENE(crashes), SCENE(overflows),
            SCENE(loses_its_thread), SCENE(crashes_with_filter), SCENE(recovers), SCENE(ends_its_threads),
            SCENE(exits_among_threads), SCENE(frees_much_at_exit), SCENE(waits))
