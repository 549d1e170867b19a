/* text.h: the launcher's text is UTF-8, and that of Windows is UTF-16. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_WINDOWS_TEXT_H
#define HEAPWIRE_TOOLS_LAUNCHER_WINDOWS_TEXT_H

#include <windows.h>

#include "proto/base/error.h"

/* No path, command line or variable is longer, with its terminator. */
enum { TEXT_MAX_UNITS = 32768 };

/* The launcher converts a few strings once, so these last until it exits. They end it if memory runs out. */
void *text_allocate(size_t size_bytes);
char *text_narrow(const wchar_t *text);
wchar_t *text_widen(const char *text);

/* What Windows says of an error code, in one line. */
const char *text_of_error(DWORD code);

/* Prints "heapwire-run: MESSAGE" on stderr. */
void text_report(const char *message);

#endif
