#include "agent/windows/sender/output.h"

#include <string.h>

#include "agent/file/port.h"
#include "agent/platform.h"
#include "agent/windows/os/nt.h"
#include "agent/windows/sender/socket.h"

enum { PATH_UNITS = RECORDING_PATH_BYTES + 64 };

static HANDLE file = INVALID_HANDLE_VALUE;
static WCHAR wide_path[PATH_UNITS];

static bool widen(const char *path)
{
    return MultiByteToWideChar(CP_UTF8, 0, path, -1, wide_path, PATH_UNITS) != 0;
}

void output_prepare(struct settings *settings, bool exports)
{
    static WCHAR absolute[RECORDING_PATH_BYTES / 3]; /* So that it fits as UTF-8. */
    settings->output_pid = settings->root_pid ? settings->root_pid : GetCurrentProcessId();
    if (!settings->output[0] || !widen(settings->output)) return;
    DWORD length = GetFullPathNameW(wide_path, ARRAYSIZE(absolute), absolute, NULL);
    if (!length || length >= ARRAYSIZE(absolute)) return;
    nt_to_utf8(settings->output, sizeof settings->output, absolute, length);
    if (exports) SetEnvironmentVariableW(L"HEAPWIRE_OUTPUT", absolute);
}

/* The OS's own texts are in the user's language and code page. */
static const char *describe(DWORD error)
{
    switch (error) {
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return "No space left on device";
    case ERROR_FILE_TOO_LARGE: return "File too large";
    case ERROR_ACCESS_DENIED: return "Permission denied";
    case ERROR_WRITE_PROTECT: return "Read-only file system";
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: return "No such file or directory";
    case ERROR_INVALID_NAME:
    case ERROR_FILENAME_EXCED_RANGE: return "Windows allows no such name";
    case ERROR_INVALID_HANDLE: return "the title has closed the file";
    default: return "Input/output error";
    }
}

/* Made by hand, since advapi32.dll may not be loaded. */
struct privacy {
    SECURITY_DESCRIPTOR descriptor;
    ACL list;
    ACCESS_ALLOWED_ACE entry;
    char rest_of_user[SECURITY_MAX_SID_SIZE];
};

static bool allow_only_user(struct privacy *out)
{
    union {
        TOKEN_USER user;
        char bytes[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    } token;
    if (nt.NtQueryInformationToken(NT_OWN_TOKEN, TokenUser, &token, sizeof token, &(ULONG){0}) < 0) return false;
    const SID *user = token.user.User.Sid;
    size_t user_bytes = offsetof(SID, SubAuthority) + user->SubAuthorityCount * sizeof(DWORD);
    WORD entry_bytes = (WORD)(offsetof(ACCESS_ALLOWED_ACE, SidStart) + user_bytes);
    *out = (struct privacy){
        .descriptor = {.Revision = SECURITY_DESCRIPTOR_REVISION,
                       .Control = SE_DACL_PRESENT | SE_DACL_PROTECTED,
                       .Dacl = &out->list},
        .list = {.AclRevision = ACL_REVISION, .AclSize = (WORD)(sizeof(ACL) + entry_bytes), .AceCount = 1},
        .entry = {.Header = {ACCESS_ALLOWED_ACE_TYPE, 0, entry_bytes}, .Mask = FILE_ALL_ACCESS}};
    memcpy((char *)out + offsetof(struct privacy, entry.SidStart), user, user_bytes);
    return true;
}

const char *platform_file_create(const char *path, bool *is_taken)
{
    struct privacy privacy;
    SECURITY_ATTRIBUTES attributes = {sizeof attributes, allow_only_user(&privacy) ? &privacy.descriptor : NULL, FALSE};
    socket_note_tried();
    if (widen(path))
        file = CreateFileW(wide_path, GENERIC_WRITE, FILE_SHARE_READ, &attributes, CREATE_NEW, FILE_ATTRIBUTE_NORMAL,
                           NULL);
    DWORD error = file == INVALID_HANDLE_VALUE ? GetLastError() : 0;
    *is_taken = error == ERROR_FILE_EXISTS || error == ERROR_ALREADY_EXISTS;
    return error ? describe(error) : NULL;
}

/* A process runs one program. */
bool platform_file_reopen(const char *path, void *start, size_t start_bytes, uint64_t *size_bytes)
{
    (void)path, (void)start, (void)start_bytes;
    *size_bytes = 0;
    return false;
}

const char *platform_file_write(uint64_t offset, const void *bytes, size_t size_bytes)
{
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    DWORD count;
    if (!WriteFile(file, bytes, (DWORD)size_bytes, &count, &place)) return describe(GetLastError());
    return count == size_bytes ? NULL : describe(ERROR_DISK_FULL);
}

void platform_file_close(void)
{
    if (file != INVALID_HANDLE_VALUE) CloseHandle(file);
    file = INVALID_HANDLE_VALUE;
}

void platform_file_idle(unsigned timeout_ms)
{
    socket_pass_round();
    if (timeout_ms) Sleep(timeout_ms);
}

uint64_t platform_unix_ns(void)
{
    static const uint64_t ticks_before_1970 = UINT64_C(116444736000000000);
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return (((uint64_t)now.dwHighDateTime << 32 | now.dwLowDateTime) - ticks_before_1970) * 100;
}
