/* A DLL that starts before the agent, allocates then and for each new thread, and frees it all as the process ends. */
#include "tests/kits/windows/agent/title.h"

enum { EARLY_COUNT = 100, MAX_THREADS = 16 };

static void *early[EARLY_COUNT], *of_threads[MAX_THREADS];
static size_t thread_count;

__declspec(dllexport) void early_use(void)
{
}

BOOL WINAPI DllMain(HINSTANCE own, DWORD reason, void *reserved)
{
    if (reason == DLL_PROCESS_ATTACH)
        for (size_t i = 0; i < EARLY_COUNT; i++) early[i] = _aligned_malloc(7001, 64);
    if (reason == DLL_THREAD_ATTACH && thread_count < MAX_THREADS) of_threads[thread_count++] = malloc(7002);
    if (reason == DLL_PROCESS_DETACH) {
        for (size_t i = 0; i < EARLY_COUNT; i++) _aligned_free(early[i]);
        while (thread_count) free(of_threads[--thread_count]);
    }
    return TRUE;
}
