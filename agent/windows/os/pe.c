#include "agent/windows/os/pe.h"

#include <string.h>

#include "proto/base/search.h"

static const IMAGE_NT_HEADERS64 *headers_of(const uint8_t *base)
{
    return (const IMAGE_NT_HEADERS64 *)(base + ((const IMAGE_DOS_HEADER *)base)->e_lfanew);
}

size_t pe_size_bytes(const uint8_t *base)
{
    const IMAGE_OPTIONAL_HEADER64 *header = &headers_of(base)->OptionalHeader;
    return header->Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC ? header->SizeOfImage : 0;
}

const void *pe_directory(const uint8_t *base, unsigned index, size_t *size_bytes)
{
    const IMAGE_OPTIONAL_HEADER64 *header = &headers_of(base)->OptionalHeader;
    *size_bytes = 0;
    if (index >= header->NumberOfRvaAndSizes) return NULL;
    IMAGE_DATA_DIRECTORY directory = header->DataDirectory[index];
    /* A launcher that adds an import has to put the longer list past the end of the image. */
    bool is_inside = (uint64_t)directory.VirtualAddress + directory.Size <= header->SizeOfImage;
    if (!directory.VirtualAddress || (!is_inside && index != IMAGE_DIRECTORY_ENTRY_IMPORT)) return NULL;
    *size_bytes = directory.Size;
    return base + directory.VirtualAddress;
}

uintptr_t pe_export(const uint8_t *base, const char *name)
{
    size_t size_bytes;
    const IMAGE_EXPORT_DIRECTORY *exports = pe_directory(base, IMAGE_DIRECTORY_ENTRY_EXPORT, &size_bytes);
    if (!exports) return 0;
    const DWORD *names = (const DWORD *)(base + exports->AddressOfNames);
    const WORD *indexes = (const WORD *)(base + exports->AddressOfNameOrdinals);
    size_t at;
    SEARCH(at, exports->NumberOfNames, strcmp((const char *)base + names[at], name) < 0);
    if (at == exports->NumberOfNames || strcmp((const char *)base + names[at], name) != 0) return 0;
    uintptr_t address = (uintptr_t)base + ((const DWORD *)(base + exports->AddressOfFunctions))[indexes[at]];
    return address - (uintptr_t)exports < size_bytes ? 0 : address;
}

const RUNTIME_FUNCTION *pe_function(const uint8_t *base, uintptr_t address)
{
    size_t size_bytes;
    const RUNTIME_FUNCTION *functions = pe_directory(base, IMAGE_DIRECTORY_ENTRY_EXCEPTION, &size_bytes);
    uintptr_t offset = address - (uintptr_t)base;
    size_t after;
    SEARCH(after, size_bytes / sizeof *functions, functions[after].BeginAddress <= offset);
    return after && offset < functions[after - 1].EndAddress ? &functions[after - 1] : NULL;
}

size_t pe_build_id(const uint8_t *base, uint8_t out[PE_MAX_BUILD_ID_BYTES])
{
    static const char signature[4] = {'R', 'S', 'D', 'S'};
    const IMAGE_NT_HEADERS64 *headers = headers_of(base);
    size_t size_bytes, record_bytes = sizeof signature + PE_MAX_BUILD_ID_BYTES;
    const IMAGE_DEBUG_DIRECTORY *entries = pe_directory(base, IMAGE_DIRECTORY_ENTRY_DEBUG, &size_bytes);
    for (size_t i = 0; i < size_bytes / sizeof *entries; i++) {
        size_t offset = entries[i].AddressOfRawData;
        if (entries[i].Type != IMAGE_DEBUG_TYPE_CODEVIEW || entries[i].SizeOfData < record_bytes || !offset ||
            offset + record_bytes > pe_size_bytes(base) || memcmp(base + offset, signature, sizeof signature) != 0)
            continue;
        memcpy(out, base + offset + sizeof signature, PE_MAX_BUILD_ID_BYTES);
        return PE_MAX_BUILD_ID_BYTES;
    }
    const DWORD stamp_and_size[] = {headers->FileHeader.TimeDateStamp, headers->OptionalHeader.SizeOfImage};
    memcpy(out, stamp_and_size, sizeof stamp_and_size);
    return sizeof stamp_and_size;
}
