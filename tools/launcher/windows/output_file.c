#include "tools/launcher/windows/output_file.h"

#include <io.h>

#include "tools/launcher/windows/text.h"

int output_file_prepare(const char **path, struct heapwire_error *err)
{
    static wchar_t absolute[RECORDING_PATH_BYTES / 3]; /* So that it fits as UTF-8. */
    DWORD length = GetFullPathNameW(text_widen(*path), ARRAYSIZE(absolute), absolute, NULL);
    if (!length || length >= ARRAYSIZE(absolute))
        return error_set(err, HEAPWIRE_EFAILED, "cannot record to %.800s: Windows allows no such name", *path);
    *path = text_narrow(absolute);
    HANDLE file = CreateFileW(absolute, GENERIC_WRITE, 0, NULL, CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE, NULL);
    DWORD error = GetLastError();
    if (file == INVALID_HANDLE_VALUE)
        return error_set(err, HEAPWIRE_EFAILED, "cannot record to %.600s: %s", *path,
                         error == ERROR_FILE_EXISTS
                             ? "it exists, and is never overwritten: remove it, or give another name"
                             : text_of_error(error));
    bool is_regular = GetFileType(file) == FILE_TYPE_DISK;
    CloseHandle(file);
    return is_regular ? 0 : error_set(err, HEAPWIRE_EFAILED, "cannot record to %.800s: it is no file on a disk", *path);
}

void output_file_conclude(struct outcome outcome)
{
    const wchar_t *path = text_widen(outcome.path);
    FILE *stream = _wfopen(path, L"r+b");
    if (!stream) stream = _wfopen(path, L"rb"); /* An agent may have it open still. */
    int64_t file_bytes = stream ? _filelengthi64(_fileno(stream)) : 0;
    char text[OUTCOME_TEXT_BYTES];
    bool has_capture = outcome_conclude(&outcome, stream, (uint64_t)file_bytes, text);
    if (stream) fclose(stream);
    /* It would only be in the way of the next try. */
    if (!has_capture && stream && (uint64_t)file_bytes <= sizeof(struct recording_header)) DeleteFileW(path);
    text_report(text);
}
