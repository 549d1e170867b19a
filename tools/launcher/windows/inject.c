#include "tools/launcher/windows/inject.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>
#include <winternl.h>

enum { MAX_IMPORT_COUNT = 4096, REGION_ALIGNMENT_BYTES = 64 << 10, PEB_IMAGE_BASE_OFFSET = 0x10 };

/* The program's executable, in its process. */
struct image {
    HANDLE process;
    char *base, *headers_address;
    IMAGE_NT_HEADERS64 headers;
};

/* A new import table, and all that its first entry refers to. */
struct imports {
    IMAGE_THUNK_DATA64 lookups[2], addresses[2];
    WORD hint;
    char function[sizeof "heapwire_start"], path[MAX_PATH];
    IMAGE_IMPORT_DESCRIPTOR table[1 + MAX_IMPORT_COUNT + 1];
};

static int fail(const char *step, struct heapwire_error *err)
{
    DWORD code = GetLastError();
    return error_set(err, HEAPWIRE_EFAILED, "cannot %s: %s", step, text_of_error(code));
}

static bool peek(const struct image *image, const void *address, void *out, size_t size_bytes)
{
    return ReadProcessMemory(image->process, address, out, size_bytes, NULL);
}

static bool read_image(HANDLE process, struct image *out)
{
    out->process = process;
    PROCESS_BASIC_INFORMATION basics;
    NTSTATUS status = NtQueryInformationProcess(process, ProcessBasicInformation, &basics, sizeof basics, NULL);
    if (status < 0) {
        SetLastError(RtlNtStatusToDosError(status));
        return false;
    }
    IMAGE_DOS_HEADER stub;
    if (!peek(out, (char *)basics.PebBaseAddress + PEB_IMAGE_BASE_OFFSET, &out->base, sizeof out->base) ||
        !peek(out, out->base, &stub, sizeof stub))
        return false;
    out->headers_address = out->base + stub.e_lfanew;
    return peek(out, out->headers_address, &out->headers, sizeof out->headers);
}

/* The loader reads an import's name in the program's code page, and only ASCII is the same in all of them. */
static bool copy_ascii(const wchar_t *path, char out[MAX_PATH])
{
    for (size_t i = 0; i < MAX_PATH && path[i] < 0x80; i++)
        if (!(out[i] = (char)path[i])) return true;
    return false;
}

/* The folder's 8.3 name will do. The file keeps its own, by which a program that links the agent asks for it. */
static bool name_in_ascii(const wchar_t *path, char out[MAX_PATH])
{
    if (copy_ascii(path, out)) return true;
    static wchar_t folder[TEXT_MAX_UNITS];
    wchar_t short_path[2 * MAX_PATH];
    const wchar_t *file = wcsrchr(path, L'\\');
    swprintf(folder, TEXT_MAX_UNITS, L"%.*ls", (int)(file - path), path);
    DWORD length = GetShortPathNameW(folder, short_path, MAX_PATH);
    return length && length < MAX_PATH && copy_ascii(wcscat(short_path, file), out);
}

/* The table ends at an empty entry. The size that the headers give is often wrong, and the loader ignores it. */
static int copy_old_table(const struct image *image, IMAGE_IMPORT_DESCRIPTOR *out, struct heapwire_error *err)
{
    DWORD offset = image->headers.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    if (!offset) return 0;
    for (int count = 0; count <= MAX_IMPORT_COUNT; count++) {
        IMAGE_IMPORT_DESCRIPTOR entry;
        if (!peek(image, image->base + offset + count * sizeof entry, &entry, sizeof entry))
            return fail("read its imports", err);
        if (!entry.Name || !entry.FirstThunk) return count;
        out[count] = entry;
    }
    return error_set(err, HEAPWIRE_ELIMIT, "it imports more than %d DLLs", MAX_IMPORT_COUNT);
}

/* The headers refer to everything by a 32-bit offset from the image's base. */
static char *allocate_after(const struct image *image, size_t size_bytes)
{
    MEMORY_BASIC_INFORMATION region;
    for (char *next = image->base + image->headers.OptionalHeader.SizeOfImage;;
         next = (char *)region.BaseAddress + region.RegionSize) {
        next += (0 - (uintptr_t)next) % REGION_ALIGNMENT_BYTES;
        SetLastError(ERROR_NOT_ENOUGH_MEMORY);
        if (next + size_bytes - image->base > INT32_MAX) return NULL;
        if (!VirtualQueryEx(image->process, next, &region, sizeof region)) return NULL;
        if (region.State != MEM_FREE) continue;
        char *memory = VirtualAllocEx(image->process, next, size_bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
        if (memory) return memory;
    }
}

/* Without this entry, the loader unprotects the section that holds the import table. The new table is in none. */
static IMAGE_DATA_DIRECTORY section_around(const struct image *image, DWORD offset, IMAGE_DATA_DIRECTORY otherwise)
{
    const char *sections = image->headers_address + offsetof(IMAGE_NT_HEADERS64, OptionalHeader) +
                           image->headers.FileHeader.SizeOfOptionalHeader;
    for (WORD i = 0; i < image->headers.FileHeader.NumberOfSections; i++) {
        IMAGE_SECTION_HEADER section;
        if (peek(image, sections + i * sizeof section, &section, sizeof section) &&
            offset - section.VirtualAddress < section.SizeOfRawData)
            return (IMAGE_DATA_DIRECTORY){section.VirtualAddress, section.SizeOfRawData};
    }
    return otherwise;
}

static bool write_headers(const struct image *image)
{
    DWORD protection;
    size_t size_bytes = sizeof image->headers;
    if (!VirtualProtectEx(image->process, image->headers_address, size_bytes, PAGE_READWRITE, &protection))
        return false;
    bool written = WriteProcessMemory(image->process, image->headers_address, &image->headers, size_bytes, NULL);
    VirtualProtectEx(image->process, image->headers_address, size_bytes, protection, &protection);
    return written;
}

int inject_first(const PROCESS_INFORMATION *process, const wchar_t *agent_path, struct heapwire_error *err)
{
    static struct imports imports = {.function = "heapwire_start"};
    if (!name_in_ascii(agent_path, imports.path))
        return error_set(err, HEAPWIRE_EUNSUPPORTED, "the agent's path is too long or not ASCII, and has no 8.3 form");
    struct image image;
    if (!read_image(process->hProcess, &image)) return fail("read its headers", err);
    IMAGE_DATA_DIRECTORY *directories = image.headers.OptionalHeader.DataDirectory;
    if (image.headers.OptionalHeader.NumberOfRvaAndSizes < IMAGE_NUMBEROF_DIRECTORY_ENTRIES)
        return error_set(err, HEAPWIRE_EUNSUPPORTED, "its headers are shorter than usual");
    if (directories[IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR].VirtualAddress)
        return error_set(err, HEAPWIRE_EUNSUPPORTED, "it is a .NET assembly");
    int old_count = copy_old_table(&image, imports.table + 1, err);
    if (old_count < 0) return old_count;

    DWORD table_bytes = (DWORD)((1 + old_count + 1) * sizeof *imports.table);
    DWORD size_bytes = (DWORD)offsetof(struct imports, table) + table_bytes;
    char *copy = allocate_after(&image, size_bytes);
    if (!copy) return fail("find room for its imports", err);
    DWORD offset = (DWORD)(copy - image.base);
#define OFFSET_OF(field) (offset + (DWORD)offsetof(struct imports, field))
    imports.lookups[0].u1.AddressOfData = imports.addresses[0].u1.AddressOfData = OFFSET_OF(hint);
    imports.table[0].OriginalFirstThunk = OFFSET_OF(lookups);
    imports.table[0].FirstThunk = OFFSET_OF(addresses);
    imports.table[0].Name = OFFSET_OF(path);
    if (!WriteProcessMemory(image.process, copy, &imports, size_bytes, NULL)) return fail("write its imports", err);

    if (!directories[IMAGE_DIRECTORY_ENTRY_IAT].VirtualAddress)
        directories[IMAGE_DIRECTORY_ENTRY_IAT] =
            section_around(&image, directories[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress,
                           (IMAGE_DATA_DIRECTORY){OFFSET_OF(addresses), sizeof imports.addresses});
    directories[IMAGE_DIRECTORY_ENTRY_IMPORT] = (IMAGE_DATA_DIRECTORY){OFFSET_OF(table), table_bytes};
    /* The loader would prefer this list, which lacks the agent. */
    directories[IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT] = (IMAGE_DATA_DIRECTORY){0, 0};
    return write_headers(&image) ? 0 : fail("write its headers", err);
}

int inject_late(const PROCESS_INFORMATION *process, const wchar_t *agent_path, struct heapwire_error *err)
{
    size_t size_bytes = (wcslen(agent_path) + 1) * sizeof *agent_path;
    void *copy = VirtualAllocEx(process->hProcess, NULL, size_bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (!copy || !WriteProcessMemory(process->hProcess, copy, agent_path, size_bytes, NULL))
        return fail("write to its memory", err);
    /* kernel32.dll has the same address in every 64-bit process. */
    PAPCFUNC load = (PAPCFUNC)(void (*)(void))GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "LoadLibraryW");
    return QueueUserAPC(load, process->hThread, (ULONG_PTR)copy) ? 0 : fail("queue a call on its main thread", err);
}
