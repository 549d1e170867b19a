/* Virtual memory and views of files. */
#include "tests/kits/windows/agent/title.h"

enum { PAGE_BYTES = 4096, REGIONS = 12, MAX_PAGES = 80 };

void *WINAPI VirtualAlloc2(HANDLE, void *, SIZE_T, ULONG, ULONG, MEM_EXTENDED_PARAMETER *, ULONG);
__declspec(dllimport) LONG NtAllocateVirtualMemory(HANDLE, void **, ULONG_PTR, SIZE_T *, ULONG, ULONG);
__declspec(dllimport) LONG NtFreeVirtualMemory(HANDLE, void **, SIZE_T *, ULONG);
void heapwire_mark(const char *name);

static uint64_t random_state;

static size_t below(size_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(random_state >> 33) % limit;
}

static char *allocate_somehow(void *address, SIZE_T size_bytes, DWORD type)
{
    switch (below(4)) {
    case 0: return VirtualAlloc(address, size_bytes, type, PAGE_READWRITE);
    case 1: return VirtualAllocEx(GetCurrentProcess(), address, size_bytes, type, PAGE_READONLY);
    case 2: return VirtualAllocExNuma(GetCurrentProcess(), address, size_bytes, type, PAGE_NOACCESS, 0);
    default:
        return NtAllocateVirtualMemory(GetCurrentProcess(), &address, 0, &size_bytes, type, PAGE_READWRITE) < 0
                   ? NULL
                   : address;
    }
}

static bool free_somehow(void *address, SIZE_T size_bytes, DWORD type)
{
    switch (below(3)) {
    case 0: return VirtualFree(address, size_bytes, type);
    case 1: return VirtualFreeEx(GetCurrentProcess(), address, size_bytes, type);
    default: return NtFreeVirtualMemory(GetCurrentProcess(), &address, &size_bytes, type) >= 0;
    }
}

/* Addresses and sizes are not whole pages. Some calls reach past their region's end, or make no sense, and fail. */
static void change(char **region, size_t *region_bytes)
{
    static const DWORD first_types[] = {MEM_RESERVE, MEM_RESERVE | MEM_TOP_DOWN, MEM_RESERVE | MEM_COMMIT, MEM_COMMIT};
    if (!*region) {
        *region_bytes = 1 + below(MAX_PAGES * PAGE_BYTES);
        *region = allocate_somehow(NULL, *region_bytes, first_types[below(COUNT_OF(first_types))]);
        REQUIRE(*region);
        return;
    }
    size_t offset = below(*region_bytes), size_bytes = 1 + below(*region_bytes - offset), choice = below(40);
    if (choice < 16) {
        REQUIRE(allocate_somehow(*region + offset, size_bytes, MEM_COMMIT));
    } else if (choice < 30) {
        REQUIRE(free_somehow(*region + offset, size_bytes, MEM_DECOMMIT));
    } else if (choice < 32) {
        free_somehow(*region, 0, MEM_DECOMMIT);
    } else if (choice < 33) {
        allocate_somehow(*region + offset, size_bytes, MEM_RESET);
    } else if (choice < 34) {
        REQUIRE(!allocate_somehow(*region + offset, *region_bytes + PAGE_BYTES, MEM_COMMIT));
    } else if (choice < 35) {
        REQUIRE(!free_somehow(*region + offset, *region_bytes + PAGE_BYTES, MEM_DECOMMIT));
    } else if (choice < 36) {
        REQUIRE(!free_somehow(*region, 0, MEM_RELEASE | MEM_DECOMMIT));
    } else {
        REQUIRE(free_somehow(*region, 0, MEM_RELEASE));
        /* Reserving at a given address rounds it down to the region's alignment. */
        size_t skipped_bytes = below(*region_bytes < 60000 ? *region_bytes : 60000);
        *region =
            choice < 38 ? NULL : allocate_somehow(*region + skipped_bytes, *region_bytes - skipped_bytes, MEM_RESERVE);
    }
}

/* SEED STEPS CHECKS: at each of its marks, prints the committed and the reserved bytes that the OS reports. */
static void random_calls(char **arguments)
{
    char *regions[REGIONS] = {0};
    size_t sizes[REGIONS];
    random_state = strtoull(arguments[0], NULL, 10);
    for (int check = 0; check < atoi(arguments[2]); check++) {
        for (int step = 0; step < atoi(arguments[1]); step++) {
            size_t i = below(REGIONS);
            change(&regions[i], &sizes[i]);
        }
        unsigned long long committed_bytes = 0, reserved_bytes = 0;
        for (int i = 0; i < REGIONS; i++) {
            MEMORY_BASIC_INFORMATION pages;
            for (char *at = regions[i]; at && VirtualQuery(at, &pages, sizeof pages) && pages.State != MEM_FREE &&
                                        pages.AllocationBase == regions[i];
                 at += pages.RegionSize) {
                reserved_bytes += pages.RegionSize;
                committed_bytes += pages.State == MEM_COMMIT ? pages.RegionSize : 0;
            }
        }
        LOOK_UP(load("heapwire.dll"), heapwire_mark)("check");
        printf("%llu %llu\n", committed_bytes, reserved_bytes);
    }
}

/* The first call of VirtualAlloc2() binds it. */
static void forms(char **arguments)
{
    HANDLE own = OpenProcess(PROCESS_ALL_ACCESS, FALSE, GetCurrentProcessId());
    char *pages = VirtualAlloc(NULL, 10 * PAGE_BYTES, MEM_RESERVE | MEM_TOP_DOWN, PAGE_NOACCESS);
    REQUIRE(VirtualAllocEx(own, pages, 2 * PAGE_BYTES, MEM_COMMIT, PAGE_READWRITE | PAGE_GUARD));
    REQUIRE(VirtualAlloc2(NULL, NULL, 3 * PAGE_BYTES, MEM_RESERVE | MEM_COMMIT, PAGE_EXECUTE_READ, NULL, 0));
    REQUIRE(VirtualAlloc2(own, NULL, 4 * PAGE_BYTES, MEM_RESERVE, PAGE_READONLY, NULL, 0));
    REQUIRE(VirtualFree(pages, PAGE_BYTES, MEM_DECOMMIT) && VirtualFreeEx(own, pages, 0, MEM_RELEASE));

    PROCESS_INFORMATION child;
    REQUIRE(CreateProcessA(NULL, (char[]){"cmd"}, NULL, NULL, FALSE, CREATE_SUSPENDED, NULL, NULL,
                           &(STARTUPINFOA){.cb = sizeof(STARTUPINFOA)}, &child));
    REQUIRE(VirtualAllocEx(child.hProcess, NULL, 5 * PAGE_BYTES, MEM_COMMIT, PAGE_READWRITE));
    REQUIRE(TerminateProcess(child.hProcess, 55));
}

static void views(char **arguments)
{
    HANDLE file = CreateFileMappingA(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, 1 << 20, NULL);
    REQUIRE(MapViewOfFile(file, FILE_MAP_READ, 0, 0, 0));
    REQUIRE(UnmapViewOfFile(MapViewOfFileEx(file, FILE_MAP_WRITE, 0, 1 << 16, 2 * PAGE_BYTES + 1, NULL)));
    char *view = MapViewOfFileExNuma(file, FILE_MAP_COPY, 0, 0, 5 * PAGE_BYTES, NULL, 0);
    REQUIRE(view && UnmapViewOfFile(view + PAGE_BYTES));
}

/* Only the second half of the region's life is in the capture. */
static void older_region(char **arguments)
{
    char *pages = VirtualAlloc(NULL, 64 * PAGE_BYTES, MEM_RESERVE, PAGE_NOACCESS);
    await_test();
    REQUIRE(VirtualAlloc(pages + 8 * PAGE_BYTES, 2 * PAGE_BYTES, MEM_COMMIT, PAGE_READWRITE));
    REQUIRE(VirtualFree(pages, 0, MEM_RELEASE));
}

PLAY_SCENES(SCENE(random_calls), SCENE(forms), SCENE(views), SCENE(older_region))
