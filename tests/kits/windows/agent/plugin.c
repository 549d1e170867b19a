/* A DLL that a title loads, calls and unloads. It allocates in its DllMain too. */
#include "tests/kits/windows/agent/title.h"

KEEP_FRAME static void ALLOCATE(size_t size_bytes)
{
    keep(malloc(size_bytes));
}

__declspec(dllexport) void run_plugin(size_t size_bytes)
{
    ALLOCATE(size_bytes);
}

BOOL WINAPI DllMain(HINSTANCE own, DWORD reason, void *reserved)
{
    static void *block;
    if (reason == DLL_PROCESS_ATTACH) block = malloc(7300);
    if (reason == DLL_PROCESS_DETACH) free(block);
    return TRUE;
}
