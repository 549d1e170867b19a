/* A title built against PIX's runtime. It knows nothing of heapwire, and declares what PIX's headers would. */
#include <stdint.h>
#include <stdio.h>
#include <windows.h>

struct thread_info {
    void *block;
    UINT64 *limit, *destination;
};

void WINAPI PIXRecordMemoryAllocationEvent(USHORT allocator, void *address, size_t size, UINT64 metadata);
void WINAPI PIXRecordMemoryFreeEvent(USHORT allocator, void *address, size_t size, UINT64 metadata);
struct thread_info *WINAPI PIXGetThreadInfo(void);

void LoadMeshes(void)
{
    for (uintptr_t i = 0; i < 10; i++) PIXRecordMemoryAllocationEvent(7, (void *)(i * 4096), 1000, 0xABCD00000000 + i);
}

void UnloadMeshes(void)
{
    for (uintptr_t i = 0; i < 6; i++) PIXRecordMemoryFreeEvent(7, (void *)(i * 4096), 1000, 0);
}

/* Calls each function that the arguments name, with pointers that must not be followed. */
int main(int argc, char **argv)
{
    LoadMeshes();
    for (int i = 1; i < argc; i++) {
        FARPROC found = GetProcAddress(GetModuleHandleW(L"WinPixEventRuntime.dll"), argv[i]);
        if (!found) return fprintf(stderr, "%s is missing\n", argv[i]), 1;
        printf("%s %ld\n", argv[i], ((LONG(WINAPI *)(UINT64, UINT64, UINT64))(void (*)(void))found)(1, 1, 1));
    }
    UnloadMeshes();
    /* PIXBeginEvent and the like write to the thread's block, unless its limit is NULL. */
    const struct thread_info *info = PIXGetThreadInfo();
    return info->limit || info->destination ? 2 : 0;
}
