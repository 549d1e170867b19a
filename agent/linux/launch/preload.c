#include "agent/linux/launch/preload.h"

#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define PLATFORMS "heapwire/"
#define BY_PLATFORM PLATFORMS "$PLATFORM/"
#define SEPARATORS ": "

static int folder_length(const char *path)
{
    return (int)(basename(path) - path);
}

/* Someone may have copied the agent alone. */
static bool has_platforms(const char *agent)
{
    char link[PATH_MAX];
    const char *platform = (const char *)getauxval(AT_PLATFORM);
    return platform &&
           snprintf(link, sizeof link, "%.*s" PLATFORMS "%s/%s", folder_length(agent), agent, platform,
                    basename(agent)) < PATH_MAX &&
           program_may_access(link, R_OK);
}

enum preload_form preload_choose(const char *agent, enum program_kind kind)
{
    /* After a chroot or a change of user, the loader would complain. */
    if (!program_may_access(agent, R_OK)) return PRELOAD_NONE;
    switch (kind) {
    case PROGRAM_STATIC: return has_platforms(agent) ? PRELOAD_BY_PLATFORM : PRELOAD_DIRECT;
    case PROGRAM_I386:
    case PROGRAM_MUSL: return has_platforms(agent) ? PRELOAD_BY_PLATFORM : PRELOAD_NONE;
    case PROGRAM_FOREIGN:
    case PROGRAM_OTHER_LIBC:
    case PROGRAM_OLD_GLIBC: return PRELOAD_NONE;
    default: return PRELOAD_DIRECT;
    }
}

/* The start of the first entry with the agent's file name, or NULL. */
static const char *find_entry(const char *list, const char *agent)
{
    const char *file = basename(agent);
    size_t file_length = strlen(file);
    while (list && *list) {
        size_t length = strcspn(list, SEPARATORS);
        bool may_match = length == file_length || (length > file_length && list[length - file_length - 1] == '/');
        if (may_match && memcmp(list + length - file_length, file, file_length) == 0) return list;
        list += length + (list[length] != '\0');
    }
    return NULL;
}

bool preload_lists(const char *list, const char *agent)
{
    return find_entry(list, agent) != NULL;
}

void preload_direct_path(const char *list, const char *loaded, char agent[PATH_MAX])
{
    const char *entry = find_entry(list, loaded);
    const char *detour = entry ? memmem(entry, strcspn(entry, SEPARATORS), BY_PLATFORM, strlen(BY_PLATFORM)) : NULL;
    if (detour)
        snprintf(agent, PATH_MAX, "%.*s%s", (int)(detour - entry), entry, basename(loaded));
    else
        snprintf(agent, PATH_MAX, "%s", loaded);
}

size_t preload_space_bytes(const char *list, const char *agent)
{
    return (list ? strlen(list) : 0) + strlen(agent) + sizeof BY_PLATFORM ":";
}

void preload_write(char *out, const char *list, const char *agent, enum preload_form form)
{
    if (!list) list = "";
    const char *entry = find_entry(list, agent);
    char *end = mempcpy(out, list, entry ? (size_t)(entry - list) : 0);
    if (form != PRELOAD_NONE) {
        end = mempcpy(end, agent, (size_t)folder_length(agent));
        end = stpcpy(stpcpy(stpcpy(end, form == PRELOAD_BY_PLATFORM ? BY_PLATFORM : ""), basename(agent)), ":");
    }
    /* A wrapper may have listed the agent twice. */
    for (const char *rest = entry ? entry : list; *rest;) {
        size_t length = strcspn(rest, SEPARATORS);
        length += rest[length] != '\0';
        if (find_entry(rest, agent) != rest) end = mempcpy(end, rest, length);
        rest += length;
    }
    if (end > out && strchr(SEPARATORS, end[-1])) end--;
    *end = '\0';
}
