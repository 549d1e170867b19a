#include "tools/cli/launch/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AGENT_FILE "libheapwire.so"

static int find_agent(char path[PATH_MAX], int *dir_fd, struct heapwire_error *err)
{
    char prefix[PATH_MAX];
    if (!realpath("/proc/self/exe", prefix))
        return error_set(err, HEAPWIRE_EFAILED, "cannot find the agent without /proc/self/exe: %s", strerror(errno));
    for (int i = 0; i < 2; i++) {
        char *slash = strrchr(prefix, '/');
        if (slash) *slash = '\0';
    }
    if (snprintf(path, PATH_MAX, "%s/lib/" AGENT_FILE, prefix) >= PATH_MAX)
        return error_set(err, HEAPWIRE_EFAILED, "the path of the agent is too long");
    if (access(path, R_OK) < 0)
        return error_set(err, HEAPWIRE_EFAILED, "cannot read the agent %.800s: %s (bin/ and lib/ must move together)",
                         path, strerror(errno));
    if (!strpbrk(path, " :$")) return 0;

    /* The loader splits LD_PRELOAD at spaces and colons and expands $, with no way to quote them. A descriptor of ours
     * gives the folder another name, which the program does not inherit and which needs no cleaning up. */
    char self[32] = "";
    path[strlen(path) - strlen(AGENT_FILE)] = '\0';
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) *dir_fd = fd;
    if (fd < 0 || readlink("/proc/self", self, sizeof self - 1) < 0)
        return error_set(err, HEAPWIRE_EFAILED, "cannot open the agent's folder %.800s: %s", path, strerror(errno));
    snprintf(path, PATH_MAX, "/proc/%s/fd/%d/" AGENT_FILE, self, fd);
    return 0;
}

struct change {
    const char *name;
    const char *value; /* NULL removes the variable, */
    bool keep;         /* unless this is set. */
};

static bool is_replaced(const char *variable, const struct change *changes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(changes[i].name);
        if (strncmp(variable, changes[i].name, length) == 0 && variable[length] == '=')
            return changes[i].value || !changes[i].keep;
    }
    return false;
}

static bool add(struct launch_environment *environment, const char *name, const char *value)
{
    char *variable = NULL;
    if (asprintf(&variable, "%s%s%s", name, value ? "=" : "", value ? value : "") < 0) return false;
    environment->variables[environment->count++] = variable;
    return true;
}

static bool apply(const struct change *changes, size_t change_count, struct launch_environment *out)
{
    size_t count = 0;
    while (environ[count]) count++;
    out->variables = calloc(count + change_count + 1, sizeof(char *));
    if (!out->variables) return false;
    for (size_t i = 0; i < count; i++)
        if (!is_replaced(environ[i], changes, change_count) && !add(out, environ[i], NULL)) return false;
    for (size_t i = 0; i < change_count; i++)
        if (changes[i].value && !add(out, changes[i].name, changes[i].value)) return false;
    return true;
}

int launch_environment_make(const struct launch_settings *settings, struct launch_environment *out,
                            struct heapwire_error *err)
{
    char agent[PATH_MAX];
    int rc = find_agent(agent, &out->agent_dir_fd, err);
    if (rc < 0) return rc;

    /* The agent goes first, so that an allocator that is also preloaded serves the calls which it passes on. */
    const char *others = getenv("LD_PRELOAD");
    char *preload = NULL;
    if (asprintf(&preload, "%s%s%s", agent, others && *others ? ":" : "", others ? others : "") < 0)
        return error_no_memory(err);
    char pid_room[LAUNCH_PID_BYTES] = "";
    memset(pid_room, '0', sizeof pid_room - 1);
    const struct change changes[] = {
        {"LD_PRELOAD", preload, false},
        {"HEAPWIRE_COLLECTOR", settings->collector, false},
        {"HEAPWIRE_TOKEN", settings->token, false},
        {"HEAPWIRE_NAME", settings->name, false},
        {"HEAPWIRE_CAPTURE", settings->capture, true},
        {"HEAPWIRE_LABELS", settings->labels, true},
        {"HEAPWIRE_FREE_STACKS", settings->no_free_stacks ? "0" : NULL, true},
        {"HEAPWIRE_CHILDREN", settings->children ? "1" : NULL, false},
        {"HEAPWIRE_ONLY", settings->only, false},
        {"HEAPWIRE_RUN_ID", settings->run_id, false},
        {"HEAPWIRE_ROOT_PID", pid_room, false}, /* Last, to be found below. */
    };
    bool made = apply(changes, sizeof changes / sizeof *changes, out);
    free(preload);
    if (!made) return error_no_memory(err);
    out->pid_text = strchr(out->variables[out->count - 1], '=') + 1;
    return 0;
}

void launch_environment_release(struct launch_environment *environment)
{
    for (size_t i = 0; i < environment->count; i++) free(environment->variables[i]);
    free(environment->variables);
    if (environment->agent_dir_fd > 0) close(environment->agent_dir_fd);
    *environment = (struct launch_environment){0};
}
