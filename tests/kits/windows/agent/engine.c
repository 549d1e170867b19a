/* A DLL that works while it initialises. ENGINE_BLOCKS says how much, and ENGINE_END how it then ends the process. */
#include <heapwire.h>

#include "tests/kits/windows/agent/title.h"

enum { EXIT_CODE = 42 };

KEEP_FRAME static void build_tables(long count)
{
    churn(48, count);
}

static bool ends_by(const char *way)
{
    return getenv("ENGINE_END") && strcmp(getenv("ENGINE_END"), way) == 0;
}

BOOL WINAPI DllMain(HINSTANCE own, DWORD reason, void *reserved)
{
    static void *kept;
    if (reason == DLL_PROCESS_DETACH) free(kept);
    if (reason != DLL_PROCESS_ATTACH) return TRUE;
    kept = malloc(7101);
    build_tables(atol(getenv("ENGINE_BLOCKS")));
    if (ends_by("exit")) ExitProcess(EXIT_CODE);
    if (ends_by("termination")) TerminateProcess(GetCurrentProcess(), EXIT_CODE);
    if (ends_by("crash")) *(volatile int *)keep(NULL) = 1;
    if (ends_by("want of memory")) return keep(malloc((size_t)1 << 60)) != NULL;
    return TRUE;
}

__declspec(dllexport) void engine_run(void)
{
    heapwire_mark("running");
    if (ends_by("fast fail in main")) __asm__ volatile("int $0x29" : : "c"(FAST_FAIL_FATAL_APP_EXIT));
}
