#include "agent/linux/hooks/environment.h"

#include <string.h>

#include "agent/base/settings.h"
#include "agent/linux/launch/handover.h"
#include "agent/linux/os/token.h"
#include "agent/platform.h"
#include "proto/base/text.h"

#define PREFIX "HEAPWIRE_"
#define PRELOAD "LD_PRELOAD"

enum { MAX_VARIABLES = 64 };

/* Copies, since some titles write over the originals to change how ps shows them. */
static const char *saved[MAX_VARIABLES + 1];
static char agent[PATH_MAX]; /* Empty unless it was preloaded. */

static const char *find(char *const *environment, const char *name)
{
    return settings_find((const char *const *)environment, name);
}

static bool has_same_name(const char *variable, const char *other)
{
    return strncmp(variable, other, strcspn(variable, "=") + 1) == 0;
}

/* Go starts programs by direct system calls, so the form that it finds in its environment must suit any of them. */
static void preload_by_platform(const char *const *environment, const char *list)
{
    if (preload_choose(agent, PROGRAM_MUSL) != PRELOAD_BY_PLATFORM) return;
    char *variable = platform_map(sizeof PRELOAD + preload_space_bytes(list, agent));
    if (!variable) return;
    preload_write(stpcpy(variable, PRELOAD "="), list, agent, PRELOAD_BY_PLATFORM);
    while (!has_same_name(variable, *environment)) environment++;
    *(const char **)environment = variable;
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
    const char *list = settings_find(environment, PRELOAD);
    if (!environment || agent[0] || !preload_lists(list, own_path)) return;
    preload_direct_path(list, own_path, agent);
    /* Without it there was no launcher, and LD_PRELOAD is the user's own. */
    if (settings_find(saved, PREFIX "ROOT_PID")) preload_by_platform(environment, list);
}

const char *environment_unreadable_agent(void)
{
    return agent[0] && preload_choose(agent, PROGRAM_LOADS_AGENT) == PRELOAD_NONE ? agent : NULL;
}

/* Whether it has the variable, with another value than this process started with. A token's part does not count. */
static bool has_changed(char *const *environment, const char *name)
{
    const char *value = find(environment, name), *own = settings_find(saved, name);
    if (!value || !own) return value != NULL;
    size_t length = strlen(own);
    return strncmp(value, own, length) != 0 || (value[length] && value[length] != ':');
}

bool environment_is_left_alone(char *const *environment)
{
    return !saved[0] || has_changed(environment, PREFIX "RUN_ID") || has_changed(environment, HANDOVER_VARIABLE);
}

static bool lists_agent(char *const *environment)
{
    return agent[0] && preload_lists(find(environment, PRELOAD), agent);
}

bool environment_asks_to_record(char *const *environment)
{
    return lists_agent(environment) &&
           (!find(environment, PREFIX "ROOT_PID") || has_changed(environment, PREFIX "ROOT_PID") ||
            has_changed(environment, PREFIX "CHILDREN") || has_changed(environment, PREFIX "ONLY"));
}

bool environment_loads_agent(char *const *environment, enum program_kind kind)
{
    return kind == PROGRAM_LOADS_AGENT && lists_agent(environment) && find(environment, PREFIX "COLLECTOR") &&
           preload_choose(agent, kind) == PRELOAD_DIRECT;
}

void environment_make_harmless(char *const *environment, enum program_kind kind)
{
    if (!lists_agent(environment) || kind == PROGRAM_STATIC || preload_choose(agent, kind) == PRELOAD_DIRECT) return;
    char *list = (char *)find(environment, PRELOAD);
    char shorter[preload_space_bytes(list, agent)];
    preload_write(shorter, list, agent, PRELOAD_NONE);
    memcpy(list, shorter, strlen(shorter) + 1);
}

static size_t list_space(char *const *environment)
{
    size_t count = 0;
    while (environment && environment[count]) count++;
    return count + MAX_VARIABLES + 3;
}

size_t environment_space(char *const *environment)
{
    size_t text_bytes = sizeof PRELOAD + preload_space_bytes(find(environment, PRELOAD), agent);
    return list_space(environment) + text_bytes / sizeof(char *) + 1;
}

/* Copies it without the handover, and with the agent in that form. Returns the number of variables. */
static size_t copy(char *const *environment, enum preload_form form, char **space)
{
    bool changes_preload = agent[0] && (form != PRELOAD_NONE || lists_agent(environment));
    size_t count = 0;
    for (char *const *each = environment; each && *each; each++)
        if (!has_same_name(HANDOVER_VARIABLE "=", *each) && !(changes_preload && has_same_name(PRELOAD "=", *each)))
            space[count++] = *each;
    if (changes_preload) {
        char *variable = (char *)(space + list_space(environment)), *list = stpcpy(variable, PRELOAD "=");
        preload_write(list, find(environment, PRELOAD), agent, form);
        if (*list) space[count++] = variable;
    }
    space[count] = NULL;
    return count;
}

char *const *environment_with_agent(char *const *environment, enum program_kind kind, bool restores, char **space)
{
    size_t count = copy(environment, agent[0] ? preload_choose(agent, kind) : PRELOAD_NONE, space);
    for (const char *const *ours = saved; restores && *ours; ours++) {
        size_t i = 0;
        while (i < count && !has_same_name(*ours, space[i])) i++;
        if (i == count && !has_same_name(HANDOVER_VARIABLE "=", *ours)) space[count++] = (char *)*ours;
    }
    space[count] = space[count + 1] = NULL;
    space[count] = (char *)token_variable(environment_loads_agent(space, kind));
    return space;
}

char *const *environment_without_agent(char *const *environment, char **space)
{
    copy(environment, PRELOAD_NONE, space);
    return space;
}
