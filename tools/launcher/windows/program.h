/* program.h: finds a program as cmd.exe would, and the agent, and reads from their headers whether they fit. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_WINDOWS_PROGRAM_H
#define HEAPWIRE_TOOLS_LAUNCHER_WINDOWS_PROGRAM_H

#include "tools/launcher/windows/text.h"

/* As on Linux. */
enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

struct program {
    const wchar_t *path;
    const char *obstacle; /* Why the agent cannot be loaded and what to do, to follow the program's name. Or NULL. */
    int failure_status;   /* After a failure. */
};

/* A name without a folder is looked for in the current one and then on PATH. ".exe" may be left off. */
int program_find(const char *name, struct program *out, struct heapwire_error *err);

/* The full path of heapwire.dll, which lies beside the launcher. */
int program_find_agent(const wchar_t **path, struct heapwire_error *err);

#endif
