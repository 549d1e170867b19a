#include "proto/os/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/loopback.h"
#include "proto/base/text.h"
#include "proto/os/clock.h"

enum { IDLE_MS = 50 };

static int fail(int cause, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "%s", strerror(cause));
}

static int wait_for(struct stream *s, short events, struct heapwire_error *err)
{
    for (;;) {
        struct pollfd watched = {.fd = (int)s->handle, .events = events};
        int ready = poll(&watched, 1, s->on_idle || s->deadline_ms ? IDLE_MS : -1);
        if (ready > 0) return 0;
        if (ready < 0 && errno != EINTR) return fail(errno, err);
        if (s->deadline_ms && clock_now_ms() >= s->deadline_ms)
            return error_set(err, HEAPWIRE_EFAILED, "it did not answer in time");
        if (s->on_idle) TRY(s->on_idle(s->idle_context, err));
    }
}

static void set_option(const struct stream *s, int level, int name, int value)
{
    setsockopt((int)s->handle, level, name, &value, sizeof value);
}

static int connect_to(struct stream *s, const struct addrinfo *target, struct heapwire_error *err)
{
    int fd = socket(target->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0) return fail(errno, err);
    s->handle = fd;
    s->is_open = true;
    set_option(s, IPPROTO_TCP, TCP_NODELAY, 1);
    /* A wait for a session can be silent for hours, so only probes can tell that the collector's machine is gone. */
    set_option(s, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(s, IPPROTO_TCP, TCP_KEEPIDLE, 10);
    set_option(s, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set_option(s, IPPROTO_TCP, TCP_KEEPCNT, 4);
    if (connect(fd, target->ai_addr, target->ai_addrlen) == 0) return 0;
    if (errno != EINPROGRESS) return fail(errno, err);
    TRY(wait_for(s, POLLOUT, err));
    int cause = 0;
    socklen_t cause_bytes = sizeof cause;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &cause_bytes) < 0) cause = errno;
    return cause ? fail(cause, err) : 0;
}

int stream_connect(struct stream *s, const char *host, uint16_t port, struct heapwire_error *err)
{
    char service[8];
    snprintf(service, sizeof service, "%u", (unsigned)port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *targets;
    int rc = getaddrinfo(host, service, &hints, &targets);
    if (rc != 0) return error_set(err, HEAPWIRE_EFAILED, "%s", gai_strerror(rc));
    for (const struct addrinfo *target = targets; target; target = target->ai_next) {
        rc = connect_to(s, target, err);
        if (rc == 0) break;
        stream_close(s);
    }
    freeaddrinfo(targets);
    return rc;
}

bool stream_is_on_loopback(const struct stream *s)
{
    struct sockaddr_storage peer;
    memset(&peer, 0, sizeof peer);
    return getpeername((int)s->handle, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
           loopback_has(peer.ss_family == AF_INET6, &peer);
}

/* Returns 0 or an errno. */
static int spawn(pid_t *pid, const char *const *argv, const char *setting, int socket)
{
    const char *environment[4] = {setting};
    size_t count = 1;
    for (char **entry = environ; *entry && count < 3; entry++)
        if (text_starts_with(*entry, "PATH=") || text_starts_with(*entry, "LD_LIBRARY_PATH="))
            environment[count++] = *entry;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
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

int stream_start_program(struct stream *s, const char *const *argv, const char *setting, struct heapwire_error *err)
{
    /* Not pipes, since writing to a broken one raises SIGPIPE. */
    int ends[2];
    pid_t pid = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) return fail(errno, err);
    int cause = spawn(&pid, argv, setting, ends[1]);
    close(ends[1]);
    if (cause) {
        close(ends[0]);
        return fail(cause, err);
    }
    prlimit(pid, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL);
    s->handle = ends[0];
    s->program = pid;
    s->is_open = true;
    return 0;
}

/* Follows a send or receive that failed. */
static int wait_to_retry(struct stream *s, short events, struct heapwire_error *err)
{
    return errno == EAGAIN || errno == EINTR ? wait_for(s, events, err) : fail(errno, err);
}

int stream_write(struct stream *s, const void *bytes, size_t size_bytes, struct heapwire_error *err)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t sent = send((int)s->handle, (const char *)bytes + done, size_bytes - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0) done += (size_t)sent;
        if (sent < 0) TRY(wait_to_retry(s, POLLOUT, err));
    }
    return 0;
}

int stream_read_some(struct stream *s, void *bytes, size_t room_bytes, size_t *count, struct heapwire_error *err)
{
    ssize_t got;
    while ((got = recv((int)s->handle, bytes, room_bytes, MSG_DONTWAIT)) < 0) TRY(wait_to_retry(s, POLLIN, err));
    *count += (size_t)got;
    return got ? 0 : error_set(err, HEAPWIRE_EFAILED, "it closed the connection");
}

int stream_read(struct stream *s, void *bytes, size_t size_bytes, struct heapwire_error *err)
{
    for (size_t done = 0; done < size_bytes;)
        TRY(stream_read_some(s, (char *)bytes + done, size_bytes - done, &done, err));
    return 0;
}

void stream_close(struct stream *s)
{
    if (s->program) kill(-(pid_t)s->program, SIGKILL); /* It may be a script that started the real one. */
    if (s->is_open) close((int)s->handle);
    if (s->program) TEMP_FAILURE_RETRY(waitpid((pid_t)s->program, NULL, 0));
    s->program = 0;
    s->is_open = false;
}
