#include "tools/launcher/linux/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/memfd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/launch/filter_count.h"
#include "agent/linux/launch/handover.h"
#include "agent/linux/launch/preload.h"

#define AGENT_FILE "libheapwire.so"

enum { HELD_PATH_BYTES = 64 };

/* Takes a descriptor, or -1, and names it for other processes. The program does not inherit it, and it needs no
 * cleaning up. It is moved, lest it stand in for a standard stream that is closed. */
static bool hold(int fd, int *held_fd, char path[HELD_PATH_BYTES])
{
    if (fd < 0) return false;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    if (moved < 0) return false;
    *held_fd = moved;
    char self[32] = "";
    if (readlink("/proc/self", self, sizeof self - 1) < 0) return false;
    snprintf(path, HELD_PATH_BYTES, "/proc/%s/fd/%d", self, moved);
    return true;
}

int launch_find_agent(char path[PATH_MAX], struct heapwire_error *err)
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
    return 0;
}

static int find_agent_to_preload(char path[PATH_MAX], int *dir_fd, struct heapwire_error *err)
{
    TRY(launch_find_agent(path, err));
    if (!strpbrk(path, " :$")) return 0;

    /* The loader splits LD_PRELOAD at spaces and colons and expands $, with no way to quote them. */
    char folder[HELD_PATH_BYTES];
    path[strlen(path) - strlen(AGENT_FILE)] = '\0';
    if (!hold(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), dir_fd, folder))
        return error_set(err, HEAPWIRE_EFAILED, "cannot open the agent's folder %.800s: %s", path, strerror(errno));
    snprintf(path, PATH_MAX, "%s/" AGENT_FILE, folder);
    return 0;
}

/* The value that handover.h describes, for the caller to free. Where the kernel has no memfd, its path is empty. */
static char *make_handover(const char *token, bool loads_agent, int *token_fd)
{
    char path[HELD_PATH_BYTES] = "", *value = NULL;
    if (hold((int)syscall(SYS_memfd_create, HANDOVER_FILE_NAME, MFD_CLOEXEC), token_fd, path) &&
        write(*token_fd, token, strlen(token)) < 0)
        path[0] = '\0';
    return asprintf(&value, "%s%s%s", path, loads_agent ? ":" : "", loads_agent ? token : "") < 0 ? NULL : value;
}

/* The value that filter_count.h describes, or NULL if /proc does not tell. */
static const char *count_filters(char digits[FILTER_COUNT_DIGITS + 1])
{
    const char *given = getenv(FILTER_COUNT_VARIABLE);
    if (given && strcmp(given, FILTER_COUNT_ANY) == 0) return given;
    char status[FILTER_COUNT_STATUS_BYTES] = "";
    int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return NULL;
    ssize_t length = read(fd, status, sizeof status - 1);
    close(fd);
    filter_count_write(digits, filter_count_in(status));
    return length > 0 ? digits : NULL;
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

int launch_environment_make(const struct launch_settings *settings, const struct program *program,
                            struct launch_environment *out, struct heapwire_error *err)
{
    char agent[PATH_MAX];
    int rc = find_agent_to_preload(agent, &out->agent_dir_fd, err);
    if (rc < 0) return rc;

    /* The agent goes first, so that an allocator that is also preloaded serves the calls which it passes on. */
    const char *others = getenv("LD_PRELOAD");
    enum preload_form form = preload_choose(agent, program->kind);
    out->has_agent = form != PRELOAD_NONE;
    char *preload = malloc(preload_space_bytes(others, agent));
    if (!preload) return error_no_memory(err);
    preload_write(preload, others, agent, form);
    bool has_token = settings->token && *settings->token;
    char *handover =
        has_token ? make_handover(settings->token, program->kind == PROGRAM_LOADS_AGENT, &out->token_fd) : NULL;
    char pid_room[LAUNCH_PID_BYTES] = "";
    memset(pid_room, '0', sizeof pid_room - 1);
    /* So that an agent that finds itself in another network namespace can say so. */
    char network[32] = "";
    bool has_network = readlink("/proc/self/ns/net", network, sizeof network - 1) > 0;
    char filter_digits[FILTER_COUNT_DIGITS + 1] = "";
    const struct change changes[] = {
        {"LD_PRELOAD", *preload ? preload : NULL, false},
        {"HEAPWIRE_COLLECTOR", settings->collector, false},
        {"HEAPWIRE_OUTPUT", settings->output, false},
        {"HEAPWIRE_TOKEN", NULL, false},
        {HANDOVER_VARIABLE, handover, false},
        {"HEAPWIRE_NAME", settings->name, false},
        {"HEAPWIRE_CAPTURE", settings->capture, true},
        {"HEAPWIRE_LABELS", settings->labels, true},
        {"HEAPWIRE_HOOKS", settings->hooks, false},
        {"HEAPWIRE_SCAN_POOL", settings->scan_pools, false},
        {"HEAPWIRE_FREE_STACKS", settings->no_free_stacks ? "0" : NULL, true},
        {"HEAPWIRE_SAMPLE", settings->sample, true},
        {"HEAPWIRE_KEEP", settings->keep, true},
        {"HEAPWIRE_SNAPSHOT", settings->no_snapshot ? "0" : NULL, true},
        {"HEAPWIRE_CHILDREN", settings->children ? "1" : NULL, false},
        {"HEAPWIRE_ONLY", settings->only, false},
        {"HEAPWIRE_NETWORK", has_network ? network : NULL, false},
        {FILTER_COUNT_VARIABLE, count_filters(filter_digits), false},
        {"HEAPWIRE_RUN_ID", settings->run_id, false},
        {"HEAPWIRE_ROOT_PID", pid_room, false}, /* Last, to be found below. */
    };
    bool made = (handover || !has_token) && apply(changes, sizeof changes / sizeof *changes, out);
    free(preload);
    free(handover);
    if (!made) return error_no_memory(err);
    out->pid_text = strchr(out->variables[out->count - 1], '=') + 1;
    return 0;
}

void launch_environment_release(struct launch_environment *environment)
{
    for (size_t i = 0; i < environment->count; i++) free(environment->variables[i]);
    free(environment->variables);
    if (environment->agent_dir_fd > 0) close(environment->agent_dir_fd);
    if (environment->token_fd > 0) close(environment->token_fd);
    *environment = (struct launch_environment){0};
}
