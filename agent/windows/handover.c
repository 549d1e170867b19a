#include "agent/windows/handover.h"

#include <string.h>

#include "agent/windows/port.h"

const struct handover *handover_open(const char *collector)
{
    static struct handover copy;
    const char *name = settings_find(windows_environment(), HANDOVER_VARIABLE);
    HANDLE section = name ? OpenFileMappingA(FILE_MAP_READ, FALSE, name) : NULL;
    const struct handover *view = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, sizeof *view) : NULL;
    if (!view) return NULL;
    copy = *view;
    UnmapViewOfFile(view);
    copy.token[sizeof copy.token - 1] = '\0';
    return strncmp(copy.collector, collector, sizeof copy.collector) == 0 ? &copy : NULL;
}
