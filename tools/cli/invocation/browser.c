#include "tools/cli/invocation/browser.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int browser_open(const char *url, struct heapwire_error *err)
{
    const char *program = getenv("BROWSER");
    if (!program || !*program) program = "xdg-open";

    /* In a session of its own, so that Ctrl-C here does not close it, and with none of its chatter on our terminal. */
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t files;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&files);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);

    pid_t pid;
    int cause =
        posix_spawnp(&pid, program, &files, &attributes, (char *[]){(char *)program, (char *)url, NULL}, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return cause ? error_set(err, HEAPWIRE_EFAILED, "cannot run %.200s: %s", program, strerror(cause)) : 0;
}
