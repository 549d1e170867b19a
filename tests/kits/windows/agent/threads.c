/* Threads: their names, their ends, and blocks that pass between them. */
#include "tests/kits/windows/agent/title.h"

HRESULT WINAPI SetThreadDescription(HANDLE thread, const WCHAR *name);

enum { NAME_EXCEPTION = 0x406d1388 };

static LONG WINAPI ignore_name_exception(EXCEPTION_POINTERS *exception)
{
    bool is_name = exception->ExceptionRecord->ExceptionCode == NAME_EXCEPTION;
    return is_name ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

static void name_by_exception(DWORD id, const char *name)
{
    RaiseException(NAME_EXCEPTION, 0, 3, (const ULONG_PTR[]){0x1000, (ULONG_PTR)name, id});
}

static void describe(HANDLE thread, const WCHAR *name)
{
    REQUIRE(LOOK_UP(load("kernelbase.dll"), SetThreadDescription)(thread, name) >= 0);
}

static DWORD WINAPI allocate_then_rename(void *size_bytes)
{
    keep(malloc((size_t)size_bytes));
    if ((size_t)size_bytes == 7003) describe(GetCurrentThread(), L"described late");
    if ((size_t)size_bytes == 7004) name_by_exception((DWORD)-1, "raised late");
    return 0;
}

static void names(char **arguments)
{
    AddVectoredExceptionHandler(TRUE, ignore_name_exception);
    for (size_t size_bytes = 7001; size_bytes <= 7004; size_bytes++) {
        DWORD id;
        HANDLE thread = CreateThread(NULL, 0, allocate_then_rename, (void *)size_bytes, CREATE_SUSPENDED, &id);
        if (size_bytes == 7001) describe(thread, L"d\u00e9crit t\u00f4t");
        if (size_bytes == 7002) name_by_exception(id, "raised early");
        ResumeThread(thread);
        join(thread);
    }
}

static DWORD slot;

static void WINAPI free_at_thread_end(void *block)
{
    free(block);
}

static DWORD WINAPI allocate_until_the_end(void *unused)
{
    return FlsSetValue(slot, malloc(7101));
}

/* COUNT: prints about how many handles the process has after that many threads. */
static void many_short(char **arguments)
{
    slot = FlsAlloc(free_at_thread_end);
    for (int i = 0; i < atoi(arguments[0]); i++) join(start_thread(allocate_until_the_end, NULL));

    /* The lowest free handle is given out, and each is a multiple of 4. */
    uintptr_t highest = 0;
    for (int i = 0; i < 20; i++) highest = (uintptr_t)CreateEventA(NULL, FALSE, FALSE, NULL);
    printf("%d\n", (int)(highest / 4));
}

static void *volatile shared[4];

static DWORD WINAPI swap_blocks(void *count)
{
    for (size_t i = 0; i < (size_t)count; i++) {
        void *block = InterlockedExchangePointer(&shared[i % COUNT_OF(shared)], malloc(7101));
        free(block ? realloc(block, 7102 + i % 2) : NULL);
    }
    return 0;
}

/* THREADS COUNT: each frees what another has allocated, so addresses are reused at once. */
static void hand_around(char **arguments)
{
    HANDLE threads[64];
    int count = atoi(arguments[0]);
    for (int i = 0; i < count; i++) threads[i] = start_thread(swap_blocks, (void *)(size_t)atoi(arguments[1]));
    for (int i = 0; i < count; i++) join(threads[i]);
}

PLAY_SCENES(SCENE(names), SCENE(many_short), SCENE(hand_around))
