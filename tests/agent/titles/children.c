/* Starts children in every way. The parent allocates 7500 bytes, a forked child 7501, and a new program 7502. */
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "tests/agent/titles/title.h"

static char self[4096];
static atomic_bool done;

static void await(pid_t child)
{
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void program(char **unused)
{
    (void)unused;
    keep(malloc(7502));
}

static void fork_and_allocate(void)
{
    pid_t child = fork();
    if (child == 0) {
        churn(7501, 100);
        exit(0);
    }
    await(child);
}

/* Six children, of which system() and popen() each start a shell that becomes the program. */
static void every_way(char **unused)
{
    (void)unused;
    REQUIRE(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    char *arguments[] = {self, "program", NULL};
    setenv("SELF", self, 1);
    keep(malloc(7500));
    fork_and_allocate();

    pid_t child = fork();
    if (child == 0) _exit(execv(self, arguments));
    await(child);

    child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
        execv("/nonexistent", arguments);
        execv(self, arguments); // NOLINT(clang-analyzer-unix.Vfork)
        _exit(1);
    }
    await(child);

    REQUIRE(posix_spawn(&child, self, NULL, NULL, arguments, (char *[]){NULL}) == 0);
    await(child);
    REQUIRE(system("exec \"$SELF\" program") == 0);
    REQUIRE(pclose(popen("exec \"$SELF\" program", "r")) == 0);
    keep(malloc(7500));
}

static void *allocate_until_done(void *unused)
{
    while (!done) {
        churn(7503, 20);
        usleep(20);
    }
    return unused;
}

static void fork_while_busy(char **unused)
{
    (void)unused;
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++) threads[i] = start_thread(allocate_until_done, NULL);
    for (int i = 0; i < 40; i++) fork_and_allocate();
    done = 1;
    for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
}

PLAY_SCENES(SCENE(program), SCENE(every_way), SCENE(fork_while_busy))
