#include "agent/windows/os/nt.h"

#include <string.h>

struct nt nt;

static bool look_up(HMODULE library, const char *name, void *function)
{
    FARPROC address = GetProcAddress(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

bool nt_init(void)
{
    HMODULE library = GetModuleHandleW(L"ntdll.dll");
    nt.is_wine = GetProcAddress(library, "wine_get_version") != NULL;
#define NT_LOOK_UP(result, name, parameters) &&look_up(library, #name, &nt.name)
    return library NT_FUNCTIONS(NT_LOOK_UP);
}

size_t nt_to_utf8(char *out, size_t capacity, const WCHAR *text, size_t length)
{
    ULONG size_bytes = 0;
    if (length) nt.RtlUnicodeToUTF8N(out, (ULONG)capacity - 1, &size_bytes, text, (ULONG)(length * sizeof *text));
    out[size_bytes] = '\0';
    return size_bytes;
}

bool nt_query_pages(const void *address, MEMORY_BASIC_INFORMATION *out)
{
    return nt.NtQueryVirtualMemory(NT_OWN_PROCESS, address, NT_MEMORY_BASICS, out, sizeof *out, NULL) >= 0;
}
