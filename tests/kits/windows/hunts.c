/* Tags and failed allocations on Windows, for test_windows_hunts.py. Blocks and failures are told apart by their sizes.
 */
#include <heapwire.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d\n", __LINE__), exit(99)))

static SIZE_T huge(SIZE_T number)
{
    return ((SIZE_T)1 << 46 | (SIZE_T)1 << 47) + (number << 16);
}

static void *load_package(size_t size_bytes)
{
    return malloc(size_bytes);
}

static DWORD WINAPI stream(void *unused)
{
    load_package(7002);
    heapwire_push_tag("audio");
    load_package(7003);
    return unused != NULL;
}

static void tags(void)
{
    heapwire_push_tag("level1");
    for (int i = 0; i < 3; i++) {
        char name[] = {'r', 'o', 'c', 'k', '/', (char)('0' + i), 0};
        heapwire_push_tag(name);
        for (int k = 0; k < 100; k++) load_package(1000 * (size_t)(i + 1));
        heapwire_pop_tag();
    }
    heapwire_push_tag("others");
    HeapAlloc(GetProcessHeap(), 0, 500);
    VirtualAlloc(NULL, 1 << 20, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    heapwire_alloc(7, NULL, 640, 0);
    heapwire_pop_tag();
    WaitForSingleObject(CreateThread(NULL, 0, stream, NULL, 0, NULL), INFINITE);
    heapwire_pop_tag();
    load_package(7001);
}

static void failures(void)
{
    void *block = malloc(7001), *heap_block = HeapAlloc(GetProcessHeap(), 0, 7002);
    REQUIRE(!malloc(huge(1)));
    REQUIRE(!calloc(2, huge(2) / 2));
    REQUIRE(!realloc(block, huge(3)));
    REQUIRE(!_aligned_malloc(huge(4), 64));
    REQUIRE(!HeapAlloc(GetProcessHeap(), 0, huge(5)));
    REQUIRE(!HeapReAlloc(GetProcessHeap(), 0, heap_block, huge(6)));
    REQUIRE(!LocalAlloc(0, huge(7)));
    heapwire_alloc(7, NULL, 640, 0);
    heapwire_push_tag("level1");
    heapwire_alloc_failed(7, huge(8));
    heapwire_pop_tag();
    heapwire_free_all(7);

    /* The address space has 2^47 bytes, so it cannot hold two of these. */
    SIZE_T half_bytes = (SIZE_T)1 << 46;
    for (int type = MEM_RESERVE; type <= (MEM_RESERVE | MEM_COMMIT); type += MEM_COMMIT)
        REQUIRE(!VirtualAlloc(NULL, 2 * half_bytes - (1 << 30), (DWORD)type, PAGE_READWRITE) &&
                GetLastError() == ERROR_NOT_ENOUGH_MEMORY);

    /* Neither of these is for want of memory. */
    REQUIRE(!HeapReAlloc(GetProcessHeap(), HEAP_REALLOC_IN_PLACE_ONLY, heap_block, 1 << 30));
    REQUIRE(!VirtualAlloc(NULL, 4096, 0, PAGE_READWRITE));
}

static void *way_out[5];

static LONG WINAPI leave(EXCEPTION_POINTERS *exception)
{
    if (exception->ExceptionRecord->ExceptionCode == STATUS_NO_MEMORY) __builtin_longjmp(way_out, 1);
    return EXCEPTION_CONTINUE_SEARCH;
}

static void raised(void)
{
    HANDLE heap = HeapCreate(HEAP_GENERATE_EXCEPTIONS, 0, 1 << 20);
    void *block = HeapAlloc(heap, 0, 7001);
    AddVectoredExceptionHandler(FALSE, leave);
    if (!__builtin_setjmp(way_out)) REQUIRE(HeapAlloc(heap, HEAP_GENERATE_EXCEPTIONS, huge(1)) == heap);
    if (!__builtin_setjmp(way_out)) REQUIRE(HeapReAlloc(heap, HEAP_GENERATE_EXCEPTIONS, block, huge(2)) == heap);
    if (!__builtin_setjmp(way_out)) RaiseException(STATUS_NO_MEMORY, 0, 0, NULL); /* From no call for memory. */
    HeapAlloc(heap, 0, 7002);
}

/* No hook sees the pages of a static array. */
static void unseen(void)
{
    static char pages[64 << 20];
    getchar(); /* Until the collector has a sample from before. */
    memset(pages, 1, sizeof pages);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    if (strcmp(argv[1], "tags") == 0) tags();
    if (strcmp(argv[1], "failures") == 0) failures();
    if (strcmp(argv[1], "raised") == 0) raised();
    if (strcmp(argv[1], "unseen") == 0) unseen();
    return 0;
}
