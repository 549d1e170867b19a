/* A DLL that a title imports, with a static constructor and destructor. It knows nothing of heapwire. */
#include <stdlib.h>

static void *tables, *forgotten;

__attribute__((constructor)) static void StartEngine(void)
{
    tables = malloc(70001);
    forgotten = malloc(70002);
}

__attribute__((destructor)) static void StopEngine(void)
{
    free(tables);
}

__declspec(dllexport) void *EngineAllocate(size_t size_bytes)
{
    return malloc(size_bytes);
}
