#include "server/symbols/pe/coprocess.h"

#include "proto/base/numbers.h"
#include "proto/os/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10, MAX_LINE_BYTES = 64 << 20 };

/* Only what it takes to run. The rest holds the token, and settings that change LLVM's output or send it online. */
static void make_environment(const char *out[static 4])
{
    size_t count = 0;
    out[count++] = "LLVM_DISABLE_SYMBOLIZATION=1"; /* Of its own crashes. */
    for (char **entry = environ; *entry && count < 3; entry++)
        if (strncmp(*entry, "PATH=", 5) == 0 || strncmp(*entry, "LD_LIBRARY_PATH=", 16) == 0) out[count++] = *entry;
    out[count] = NULL;
}

static int spawn(pid_t *pid, const char *const *argv, int socket)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    const char *environment[4];
    sigemptyset(&none);
    make_environment(environment);
    int rc = posix_spawn_file_actions_init(&actions);
    if (rc) return rc;
    rc = posix_spawnattr_init(&attributes);
    if (rc) goto out;
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    rc = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (!rc) rc = posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
    if (!rc) rc = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!rc) rc = posix_spawn(pid, argv[0], &actions, &attributes, (char *const *)argv, (char *const *)environment);
    posix_spawnattr_destroy(&attributes);
out:
    posix_spawn_file_actions_destroy(&actions);
    return rc;
}

int coprocess_start(struct coprocess *p, const char *const *argv)
{
    /* Not pipes, since writing to a broken one raises SIGPIPE. */
    int ends[2];
    pid_t pid = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) return errno;
    int rc = spawn(&pid, argv, ends[1]);
    close(ends[1]);
    if (rc) {
        close(ends[0]);
        return rc;
    }
    prlimit(pid, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL);
    *p = (struct coprocess){.pid = pid, .socket = ends[0]};
    return 0;
}

static bool wait_until_ready(struct coprocess *p, short events)
{
    for (uint64_t now; (now = clock_now_ms()) < p->deadline_ms;) {
        int count = poll(&(struct pollfd){p->socket, events, 0}, 1, (int)min_u64(p->deadline_ms - now, INT32_MAX));
        if (count > 0) return true;
        if (count < 0 && errno != EINTR) return false;
    }
    p->timed_out = true;
    return false;
}

bool coprocess_ask(struct coprocess *p, const char *text, uint64_t timeout_ms)
{
    p->deadline_ms = clock_now_ms() + timeout_ms;
    for (size_t left_bytes = strlen(text); left_bytes;) {
        ssize_t sent = send(p->socket, text, left_bytes, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && (errno != EAGAIN || !wait_until_ready(p, POLLOUT))) return false;
        if (sent < 0) continue;
        text += sent;
        left_bytes -= (size_t)sent;
    }
    return true;
}

static bool receive(struct coprocess *p)
{
    if (p->input_bytes > MAX_LINE_BYTES) return false;
    if (p->capacity - p->input_bytes < READ_BYTES) {
        size_t capacity = 2 * p->capacity + READ_BYTES;
        char *grown = realloc(p->input, capacity);
        if (!grown) return false;
        p->input = grown;
        p->capacity = capacity;
    }
    if (!wait_until_ready(p, POLLIN)) return false;
    ssize_t got = recv(p->socket, p->input + p->input_bytes, READ_BYTES, MSG_DONTWAIT);
    if (got > 0) p->input_bytes += (size_t)got;
    return got > 0;
}

char *coprocess_line(struct coprocess *p)
{
    p->input_bytes -= p->taken_bytes;
    if (p->input_bytes) memmove(p->input, p->input + p->taken_bytes, p->input_bytes);
    p->taken_bytes = 0;
    for (size_t searched_bytes = 0;;) {
        size_t new_bytes = p->input_bytes - searched_bytes;
        char *end = new_bytes ? memchr(p->input + searched_bytes, '\n', new_bytes) : NULL;
        if (end) {
            *end = '\0';
            p->taken_bytes = (size_t)(end + 1 - p->input);
            return p->input;
        }
        searched_bytes = p->input_bytes;
        if (!receive(p)) return NULL;
    }
}

void coprocess_stop(struct coprocess *p)
{
    if (!p->pid) return;
    kill(-p->pid, SIGKILL); /* It may be a script that started the real one. */
    close(p->socket);
    TEMP_FAILURE_RETRY(waitpid(p->pid, NULL, 0));
    free(p->input);
    *p = (struct coprocess){0};
}
