/* A DLL that frees its blocks only once ExitProcess() has ended all other threads. */
#include "tests/kits/windows/agent/title.h"

static void **newest;

__declspec(dllexport) void linger(size_t size_bytes, long count)
{
    for (long i = 0; i < count; i++) {
        void **block = malloc(size_bytes);
        *block = newest;
        newest = block;
    }
}

BOOL WINAPI DllMain(HINSTANCE own, DWORD reason, void *reserved)
{
    while (reason == DLL_PROCESS_DETACH && newest) {
        void **block = newest;
        newest = *block;
        free(block);
    }
    return TRUE;
}
