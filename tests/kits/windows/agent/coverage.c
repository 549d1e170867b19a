/* Heap calls of which the hooks see only one half. */
#include "tests/kits/windows/agent/title.h"

#include <locale.h>
#include <malloc.h>
#include <objbase.h>
#include <shellapi.h>
#include <shlobj.h>

enum { COUNT = 10 };

/* The system makes blocks for it, and frees its blocks, where no hook lies. */
static void ordinary(char **arguments)
{
    for (int i = 0; i < COUNT; i++) {
        char *text;
        REQUIRE(FormatMessageA(FORMAT_MESSAGE_ALLOCATE_BUFFER | FORMAT_MESSAGE_FROM_SYSTEM, NULL, ERROR_FILE_NOT_FOUND,
                               0, (char *)&text, 0, NULL));
        LocalFree(text);
        LocalFree(CommandLineToArgvW(GetCommandLineW(), &(int){0}));
    }
    setlocale(LC_ALL, "");
    _putenv("GROWS=the environment, which the C runtime copied before the agent came");
    CoInitializeEx(NULL, COINIT_MULTITHREADED);
    SHGetFolderPathW(NULL, CSIDL_APPDATA, NULL, 0, (WCHAR[MAX_PATH]){0});
    CoUninitialize();
}

/* A program that reads export tables by itself gets these addresses. */
static void *unhooked(const char *name)
{
    const char *base = (const char *)GetModuleHandleA("ntdll.dll");
    const IMAGE_NT_HEADERS *headers = (const void *)(base + ((const IMAGE_DOS_HEADER *)base)->e_lfanew);
    const IMAGE_EXPORT_DIRECTORY *exports =
        (const void *)(base + headers->OptionalHeader.DataDirectory->VirtualAddress);
    const DWORD *names = (const void *)(base + exports->AddressOfNames);
    const DWORD *functions = (const void *)(base + exports->AddressOfFunctions);
    const WORD *indexes = (const void *)(base + exports->AddressOfNameOrdinals);
    DWORD i = 0;
    while (strcmp(base + names[i], name) != 0) i++;
    return (void *)(base + functions[indexes[i]]);
}

static void allocates_past_the_hooks(char **arguments)
{
    __typeof__(&HeapAlloc) allocate = unhooked("RtlAllocateHeap");
    for (int i = 0; i < COUNT; i++) HeapFree(GetProcessHeap(), 0, allocate(GetProcessHeap(), 0, 7001));
}

static void frees_past_the_hooks(char **arguments)
{
    __typeof__(&HeapFree) release = unhooked("RtlFreeHeap");
    for (int i = 0; i < COUNT; i++) release(GetProcessHeap(), 0, HeapAlloc(GetProcessHeap(), 0, 7001));
}

/* Frees, once the test has begun a capture, a block of each sort from before it. */
static void frees_older_blocks(char **arguments)
{
    HANDLE heap = HeapCreate(0, 0, 0);
    void *plain = malloc(7001), *resized = malloc(7002), *aligned = _aligned_malloc(7200, 64);
    void *of_heap = HeapAlloc(heap, 0, 7003), *resized_in_heap = HeapAlloc(heap, 0, 7004);
    HANDLE local = LocalAlloc(LMEM_FIXED, 7005), movable = GlobalAlloc(GMEM_MOVEABLE, 7006);
    await_test();
    free(plain);
    keep(realloc(resized, 1));
    HeapFree(heap, 0, of_heap);
    HeapReAlloc(heap, 0, resized_in_heap, 1);
    LocalFree(local);
    GlobalFree(movable);
    _aligned_free(aligned);
}

PLAY_SCENES(SCENE(ordinary), SCENE(allocates_past_the_hooks), SCENE(frees_past_the_hooks), SCENE(frees_older_blocks))
