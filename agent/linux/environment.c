#include "agent/linux/environment.h"

#include <string.h>

#include "agent/platform.h"
#include "agent/settings.h"
#include "proto/text.h"

#define PREFIX "HEAPWIRE_"
#define PRELOAD "LD_PRELOAD"

enum { MAX_VARIABLES = 64 };

/* Copies, since some titles write over the originals to change how ps shows them. */
static const char *saved[MAX_VARIABLES + 1];
static const char *preloaded_path;

static const char *find(char *const *environment, const char *name)
{
    return settings_find((const char *const *)environment, name);
}

static bool lists_library(const char *list, const char *path)
{
    const char *file = basename(path);
    size_t file_length = strlen(file);
    while (list && *list) {
        size_t length = strcspn(list, ": ");
        bool may_match = length == file_length || (length > file_length && list[length - file_length - 1] == '/');
        if (may_match && memcmp(list + length - file_length, file, file_length) == 0) return true;
        list += length + (list[length] != '\0');
    }
    return false;
}

void environment_save(const char *const *environment, const char *own_path)
{
    size_t count = 0, size_bytes = 0;
    for (const char *const *each = environment; each && *each && count < MAX_VARIABLES; each++) {
        if (!text_starts_with(*each, PREFIX)) continue;
        saved[count++] = *each;
        size_bytes += strlen(*each) + 1;
    }
    char *text = size_bytes ? platform_map(size_bytes) : NULL;
    saved[text ? count : 0] = NULL;
    for (const char **each = saved; text && *each; each++) {
        size_t each_bytes = strlen(*each) + 1;
        *each = memcpy(text, *each, each_bytes);
        text += each_bytes;
    }
    if (lists_library(settings_find(environment, PRELOAD), own_path)) preloaded_path = own_path;
}

static size_t count_variables(char *const *environment)
{
    size_t count = 0;
    while (environment && environment[count]) count++;
    return count;
}

static size_t list_space(char *const *environment)
{
    return count_variables(environment) + MAX_VARIABLES + 2;
}

size_t environment_space(char *const *environment)
{
    const char *others = find(environment, PRELOAD);
    size_t text_bytes =
        sizeof PRELOAD "=:" + (preloaded_path ? strlen(preloaded_path) : 0) + (others ? strlen(others) : 0);
    return list_space(environment) + text_bytes / sizeof(char *) + 1;
}

static bool has_same_name(const char *variable, const char *other)
{
    return strncmp(variable, other, strcspn(variable, "=") + 1) == 0;
}

char *const *environment_restore(char *const *environment, char **space)
{
    const char *run = find(environment, PREFIX "RUN_ID"), *own_run = settings_find(saved, PREFIX "RUN_ID");
    if (run && (!own_run || strcmp(run, own_run) != 0)) return environment;

    const char *others = find(environment, PRELOAD);
    bool lacks_agent = preloaded_path && !lists_library(others, preloaded_path);
    size_t count = 0;
    for (char *const *each = environment; each && *each; each++)
        if (!lacks_agent || !has_same_name(PRELOAD "=", *each)) space[count++] = *each;

    for (const char *const *ours = saved; *ours; ours++) {
        size_t i = 0;
        while (i < count && !has_same_name(*ours, space[i])) i++;
        if (i == count) space[count++] = (char *)*ours;
    }
    if (lacks_agent) {
        char *end = space[count++] = (char *)(space + list_space(environment));
        end = stpcpy(stpcpy(end, PRELOAD "="), preloaded_path);
        if (others && *others) stpcpy(stpcpy(end, ":"), others);
    }
    space[count] = NULL;
    return space;
}
