#include "tools/launcher/windows/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

#include "tools/launcher/options/options.h"

void *text_allocate(size_t size_bytes)
{
    void *memory = calloc(1, size_bytes);
    if (memory) return memory;
    fputs("heapwire-run: out of memory\n", stderr);
    exit(EXIT_FAILED);
}

char *text_narrow(const wchar_t *text)
{
    int size_bytes = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = text_allocate((size_t)size_bytes + 1);
    WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, size_bytes, NULL, NULL);
    return narrow;
}

wchar_t *text_widen(const char *text)
{
    int count = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
    wchar_t *wide = text_allocate(((size_t)count + 1) * sizeof *wide);
    MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    return wide;
}

const char *text_of_error(DWORD code)
{
    wchar_t text[300], line[340];
    DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    DWORD length = FormatMessageW(flags, NULL, code, 0, text, ARRAYSIZE(text), NULL);
    while (length && wcschr(L" .\r\n", text[length - 1])) length--;
    text[length] = L'\0';
    swprintf(line, ARRAYSIZE(line), length ? L"%ls (error %lu)" : L"%lserror %lu", text, code);
    return text_narrow(line);
}

void text_report(const char *message)
{
    char line[sizeof(struct heapwire_error) + 32];
    snprintf(line, sizeof line, "heapwire-run: %s\n", message);
    /* A console would read the bytes in its own code page. */
    const wchar_t *wide = text_widen(line);
    DWORD written;
    if (!WriteConsoleW(GetStdHandle(STD_ERROR_HANDLE), wide, (DWORD)wcslen(wide), &written, NULL)) fputs(line, stderr);
    fflush(stderr);
}
