#include "tools/launcher/windows/program.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#define AGENT_FILE L"heapwire.dll"

static bool is_file(const wchar_t *path)
{
    DWORD attributes = GetFileAttributesW(path);
    return attributes != INVALID_FILE_ATTRIBUTES && !(attributes & FILE_ATTRIBUTE_DIRECTORY);
}

/* The full path of FOLDER\NAME with or without ".exe", or NULL. The folder may be empty. */
static const wchar_t *find_in(const wchar_t *folder, const wchar_t *name)
{
    static wchar_t joined[TEXT_MAX_UNITS], path[TEXT_MAX_UNITS];
    /* "game" is game.exe, even if a Linux build or a script of that name lies beside it. */
    for (const wchar_t *const *ending = (const wchar_t *const[]){L".exe", L"", NULL}; *ending; ending++) {
        if (wcslen(folder) + wcslen(name) + sizeof "\\.exe" > TEXT_MAX_UNITS) break;
        swprintf(joined, TEXT_MAX_UNITS, L"%ls%ls%ls%ls", folder, *folder ? L"\\" : L"", name, *ending);
        DWORD length = GetFullPathNameW(joined, TEXT_MAX_UNITS, path, NULL);
        if (length && length < TEXT_MAX_UNITS && is_file(path)) return path;
    }
    return NULL;
}

/* Not SearchPathW, which stops at a folder of that name and takes "game.v2" to have an extension. */
static const wchar_t *find_on_path(const wchar_t *name)
{
    static wchar_t folders[TEXT_MAX_UNITS], folder[TEXT_MAX_UNITS];
    GetEnvironmentVariableW(L"PATH", folders, TEXT_MAX_UNITS);
    const wchar_t *found = NULL;
    for (const wchar_t *in = folders; *in && !found; in += *in != L'\0') {
        size_t length = 0;
        for (bool quoted = false; *in && (quoted || *in != L';'); in++) {
            quoted ^= *in == L'"';
            if (*in != L'"') folder[length++] = *in;
        }
        folder[length] = L'\0';
        if (length) found = find_in(folder, name);
    }
    return found;
}

/* Returns 0, or the error code. Only the start of the optional header is the same in 32-bit files. */
static DWORD read_headers(const wchar_t *path, IMAGE_NT_HEADERS64 *out)
{
    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE file = CreateFileW(path, GENERIC_READ, sharing, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) return GetLastError();
    IMAGE_DOS_HEADER stub;
    DWORD count = 0;
    bool valid = ReadFile(file, &stub, sizeof stub, &count, NULL) && count == sizeof stub &&
                 stub.e_magic == IMAGE_DOS_SIGNATURE &&
                 SetFilePointer(file, stub.e_lfanew, NULL, FILE_BEGIN) != INVALID_SET_FILE_POINTER &&
                 ReadFile(file, out, sizeof *out, &count, NULL) && count == sizeof *out &&
                 out->Signature == IMAGE_NT_SIGNATURE;
    CloseHandle(file);
    return valid ? 0 : ERROR_BAD_EXE_FORMAT;
}

static bool is_batch_file(const wchar_t *path)
{
    const wchar_t *dot = wcsrchr(path, L'.');
    return dot && (_wcsicmp(dot, L".bat") == 0 || _wcsicmp(dot, L".cmd") == 0);
}

int program_find(const char *name, struct program *out, struct heapwire_error *err)
{
    const wchar_t *wide = text_widen(name);
    bool is_path = strpbrk(name, "\\/:") != NULL;
    *out = (struct program){.path = *name ? find_in(L"", wide) : NULL, .failure_status = EXIT_NOT_FOUND};
    if (!out->path && !is_path && *name) out->path = find_on_path(wide);
    if (!out->path)
        return error_set(err, HEAPWIRE_EFAILED, "cannot run %.800s: %s", name,
                         is_path ? "file not found" : "not found in this folder or in PATH");

    out->failure_status = EXIT_CANNOT_EXECUTE;
    if (is_batch_file(out->path))
        return error_set(err, HEAPWIRE_EFAILED,
                         "cannot record %.800s: it is a batch file. Put heapwire-run before the program inside it",
                         name);
    IMAGE_NT_HEADERS64 headers = {0};
    DWORD cause = read_headers(out->path, &headers);
    if (cause)
        return error_set(err, HEAPWIRE_EFAILED, "cannot run %.600s: %s", name,
                         cause == ERROR_BAD_EXE_FORMAT ? "it is not a Windows program" : text_of_error(cause));
    if (headers.FileHeader.Characteristics & IMAGE_FILE_DLL)
        return error_set(err, HEAPWIRE_EFAILED, "cannot run %.800s: it is a DLL. Give the program that loads it", name);
    if (headers.OptionalHeader.Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC)
        out->obstacle = "is a 32-bit program and the agent is 64-bit, so nothing is recorded. Build it for x64.";
    else if (headers.FileHeader.Machine != IMAGE_FILE_MACHINE_AMD64)
        out->obstacle = "is built for another architecture than the agent, so nothing is recorded. Build it for x64.";
    return 0;
}

/* A DLL that the loader refuses would keep the program from starting. This maps it, and runs none of it. */
static bool is_agent(const wchar_t *path)
{
    DWORD mode = SetErrorMode(SEM_FAILCRITICALERRORS); /* No dialog. The program must not inherit that. */
    HMODULE module = LoadLibraryExW(path, NULL, DONT_RESOLVE_DLL_REFERENCES);
    SetErrorMode(mode);
    if (!module) return false;
    bool found = GetProcAddress(module, "heapwire_start") != NULL;
    FreeLibrary(module);
    return found;
}

int program_find_agent(const wchar_t **path, struct heapwire_error *err)
{
    static wchar_t agent[TEXT_MAX_UNITS + ARRAYSIZE(AGENT_FILE)];
    wchar_t *slash = GetModuleFileNameW(NULL, agent, TEXT_MAX_UNITS) ? wcsrchr(agent, L'\\') : NULL;
    if (!slash) return error_set(err, HEAPWIRE_EFAILED, "cannot tell where heapwire-run.exe is");
    wcscpy(slash + 1, AGENT_FILE);
    *path = agent;
    if (!is_file(agent))
        return error_set(err, HEAPWIRE_EFAILED, "cannot find the agent %.800s (it must move with heapwire-run.exe)",
                         text_narrow(agent));
    if (!is_agent(agent))
        return error_set(err, HEAPWIRE_EFAILED,
                         "cannot load the agent %.800s: it is damaged, or not heapwire's for x64", text_narrow(agent));
    return 0;
}
