/* The system's heaps, the C runtimes, and DLLs that come and go. */
#include "tests/kits/windows/agent/title.h"

__declspec(dllimport) void *RtlAllocateHeap(HANDLE heap, ULONG flags, SIZE_T size_bytes);
__declspec(dllimport) BOOLEAN RtlFreeHeap(HANDLE heap, ULONG flags, void *block);
bool call_runtime(void);
void run_plugin(size_t size_bytes);

static void private_heaps(char **arguments)
{
    HANDLE heaps[] = {HeapCreate(0, 0, 0), HeapCreate(0, 0, 0), HeapCreate(0, 0, 0)};
    for (int i = 0; i < 10; i++) HeapAlloc(heaps[0], 0, 1000);
    for (int i = 0; i < 20; i++) HeapReAlloc(heaps[1], 0, HeapAlloc(heaps[1], HEAP_ZERO_MEMORY, 10), 2000);
    for (int i = 0; i < 5; i++) REQUIRE(HeapFree(heaps[1], 0, HeapAlloc(heaps[1], 0, 30)));
    for (int i = 0; i < 300; i++) HeapAlloc(heaps[2], 0, 3000);
    REQUIRE(HeapDestroy(heaps[2]));
    for (int i = 0; i < 3; i++) printf("heap:0x%llx\n", (unsigned long long)heaps[i]);
}

/* Sizes from 7001 stay, and from 7101 go. */
static void system_forms(char **arguments)
{
    HANDLE heap = GetProcessHeap();
    HMODULE kernel32 = load("kernel32.dll");
    HeapAlloc(heap, 0, 7001);
    RtlAllocateHeap(heap, 0, 7002);
    LOOK_UP(kernel32, HeapAlloc)(heap, 0, 7003);
    LOOK_UP(load("api-ms-win-core-heap-l1-1-0.dll"), HeapAlloc)(heap, 0, 7004);
    LocalAlloc(LMEM_FIXED, 7005);
    GlobalReAlloc(GlobalAlloc(GMEM_MOVEABLE, 7101), 7006, GMEM_MOVEABLE);
    LOOK_UP(kernel32, HeapFree)(heap, 0, HeapAlloc(heap, 0, 7102));
    RtlFreeHeap(heap, 0, HeapAlloc(heap, 0, 7103));
    LocalFree(LocalAlloc(LMEM_MOVEABLE, 7104));
    REQUIRE(HeapFree(heap, 0, NULL));
    REQUIRE(!HeapReAlloc(heap, 0, HeapAlloc(heap, 0, 7007), (size_t)1 << 60));
}

static void runtime(char **arguments)
{
    REQUIRE(LOOK_UP(load(arguments[0]), call_runtime)());
}

static DWORD WINAPI call_with_an_error_set(void *unused)
{
    SetLastError(1234);
    void *block = HeapReAlloc(GetProcessHeap(), 0, HeapAlloc(GetProcessHeap(), 0, 7001), 7002);
    HeapFree(GetProcessHeap(), 0, block);
    VirtualFree(VirtualAlloc(NULL, 1, MEM_COMMIT, PAGE_READWRITE), 0, MEM_RELEASE);
    churn(7003, 20000);
    printf("%lu", GetLastError());
    printf(" %lu", VirtualFree(&block, 1, MEM_RELEASE) ? 0 : GetLastError());
    printf(" %lu", VirtualAlloc(NULL, 0, MEM_COMMIT, PAGE_READWRITE) ? 0 : GetLastError());
    printf(" %lu", UnmapViewOfFile(NULL) ? 0 : GetLastError());
    printf(" %lu\n", GetProcAddress(load("kernel32.dll"), "NoSuchFunction") ? 0 : GetLastError());
    return 0;
}

/* A thread's first event has the most to set up. */
static void last_error(char **arguments)
{
    join(start_thread(call_with_an_error_set, NULL));
}

static void plugins(char **arguments)
{
    for (int i = 0; i < 4; i++) {
        HMODULE library = load(arguments[i % 2]);
        for (int often = 0; often < 50; often++) LOOK_UP(library, run_plugin)(7001 + (size_t)i);
        printf("%p\n", (void *)library);
        REQUIRE(FreeLibrary(library) && !GetModuleHandleA(arguments[i % 2]));
    }
}

PLAY_SCENES(SCENE(private_heaps), SCENE(system_forms), SCENE(runtime), SCENE(last_error), SCENE(plugins))
