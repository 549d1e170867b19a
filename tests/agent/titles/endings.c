/* Makes 1,000 allocations and frees, and at once ends in the way that its argument names. */
#include <errno.h>
#include <signal.h>

#include "tests/agent/titles/title.h"

static int *volatile nowhere = (int *)8;
static volatile int forever = 1;

static void say(const char *text)
{
    REQUIRE(write(STDOUT_FILENO, text, strlen(text)) > 0);
}

static void report_crash(int number, siginfo_t *info, void *context)
{
    say(number == SIGSEGV && info->si_addr == nowhere && context ? "crash handler\n" : "wrong details\n");
    churn(7401, 1);
}

static void report_and_raise(int number, siginfo_t *info, void *context)
{
    report_crash(number, info, context);
    signal(number, SIG_DFL);
    raise(number);
}

static void note_abort(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    say("abort handler\n");
    churn(7401, 1);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags}, NULL);
}

KEEP_FRAME static void overflow(void)
{
    char room[256];
    keep(room);
    if (forever) overflow();
    keep(room);
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
#define IS(name) (strcmp(argv[1], name) == 0)
    if (IS("crash_handler")) handle(SIGSEGV, report_and_raise, 0);
    if (IS("one_shot_handler")) handle(SIGSEGV, report_crash, SA_RESETHAND);
    if (IS("abort_handler") || IS("survived_abort")) handle(SIGABRT, note_abort, 0);
    if (IS("failed_exec")) REQUIRE(execl("/nonexistent", "x", NULL) < 0 && errno == ENOENT);
    if (IS("survived_abort")) raise(SIGABRT);
    churn(7400, 1000);

    if (IS("exit")) exit(3);
    if (IS("_exit")) _exit(4);
    if (IS("_Exit")) _Exit(5);
    if (IS("daemon")) REQUIRE(daemon(1, 0) == 0);
    if (IS("quick_exit")) quick_exit(6);
    if (IS("abort") || IS("abort_handler")) abort();
    if (IS("raise")) kill(getpid(), atoi(argv[2]));
    if (IS("raise")) pause();
    if (IS("segfault") || IS("crash_handler") || IS("one_shot_handler")) *nowhere = 1;
    if (IS("overflow")) overflow();
    if (IS("bad_realloc")) keep(realloc(keep((char *)keep(calloc(1, 64)) + 16), 100));
    if (IS("execve")) execve(argv[0], (char *[]){argv[0], "exit", NULL}, (char *[]){NULL});
    if (IS("execv")) execv(argv[0], (char *[]){argv[0], "exit", NULL});
    if (IS("execvp")) execvp(argv[0], (char *[]){argv[0], "exit", NULL});
    if (IS("execl")) execl(argv[0], argv[0], "exit", NULL);
    if (IS("execlp")) execlp(argv[0], argv[0], "exit", NULL);
    if (IS("execle")) execle(argv[0], argv[0], "exit", NULL, (char *[]){NULL});
    if (IS("fexecve")) fexecve(fileno(fopen(argv[0], "re")), (char *[]){argv[0], "exit", NULL}, environ);
    return 0;
}
