#include "tools/launcher/linux/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t taken_signals(void)
{
    static const int numbers[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(&set, numbers[i]);
    return set;
}

void process_take_signals(struct process_inheritance *out)
{
    sigemptyset(&out->ignored);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN) sigaddset(&out->ignored, number);
    }
    getrlimit(RLIMIT_NOFILE, &out->open_files);
    sigset_t taken = taken_signals();
    pthread_sigmask(SIG_BLOCK, &taken, &out->blocked);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* If it is ignored, the kernel throws the program's status away. */
}

bool process_was_interrupted(const struct process_inheritance *inheritance)
{
    sigset_t taken = taken_signals();
    bool interrupted = false;
    for (int number; (number = sigtimedwait(&taken, NULL, &(struct timespec){0})) > 0;)
        interrupted |= number != SIGCHLD && sigismember(&inheritance->ignored, number) != 1;
    return interrupted;
}

/* Between fork and exec of a process with threads, so only async-signal-safe calls. Returns the errno of the exec. */
static int become_program(const char *path, char *const *arguments, const struct launch_environment *environment,
                          const struct process_inheritance *inheritance)
{
    size_t digits = 0;
    for (pid_t rest = getpid(); rest; rest /= 10) digits++;
    environment->pid_text[digits] = '\0';
    for (pid_t rest = getpid(); rest; rest /= 10) environment->pid_text[--digits] = (char)('0' + rest % 10);

    for (int number = 1; number < NSIG; number++)
        signal(number, sigismember(&inheritance->ignored, number) == 1 ? SIG_IGN : SIG_DFL);
    setrlimit(RLIMIT_NOFILE, &inheritance->open_files);
    sigprocmask(SIG_SETMASK, &inheritance->blocked, NULL);
    execve(path, arguments, environment->variables);
    return errno;
}

/* Returns zero, or the errno of what kept the program from starting. */
static int start(const char *path, char *const *arguments, const struct launch_environment *environment,
                 const struct process_inheritance *inheritance, pid_t *pid)
{
    int report[2], cause = 0;
    if (pipe2(report, O_CLOEXEC) < 0) return errno;
    *pid = fork();
    if (*pid == 0) {
        cause = become_program(path, arguments, environment, inheritance);
        _exit(write(report[1], &cause, sizeof cause) < 0 ? EXIT_CANNOT_EXECUTE : EXIT_NOT_FOUND);
    }
    if (*pid < 0) cause = errno;
    close(report[1]);
    if (*pid > 0 && TEMP_FAILURE_RETRY(read(report[0], &cause, sizeof cause)) > 0) waitpid(*pid, NULL, 0);
    close(report[0]);
    return cause;
}

static int start_with_shell(const char *path, char *const *arguments, const struct launch_environment *environment,
                            const struct process_inheritance *inheritance, pid_t *pid)
{
    size_t count = 0;
    while (arguments[count]) count++;
    char **longer = calloc(count + 3, sizeof(char *));
    if (!longer) return ENOMEM;
    longer[0] = "/bin/sh";
    longer[1] = (char *)path;
    for (size_t i = 1; i < count; i++) longer[i + 1] = arguments[i];
    int cause = start(longer[0], longer, environment, inheritance, pid);
    free(longer);
    return cause;
}

void process_adopt_orphans(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1UL);
}

/* Reaps the children that have ended, up to `pid`. Returns that, or 0 if some still run, or -1 if none does. Orphans
 * come to the main thread. The children of other threads are theirs to reap. */
static pid_t reap_until(pid_t pid, int *status)
{
    pid_t ended;
    do {
        ended = waitpid(-1, status, WNOHANG | __WNOTHREAD);
    } while (ended > 0 && ended != pid);
    return ended;
}

bool process_reap_orphans(void)
{
    return reap_until(0, NULL) == 0;
}

static int await_end(pid_t pid)
{
    sigset_t taken = taken_signals();
    int status = 0;
    while (reap_until(pid, &status) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(&taken, &info);
        if (number < 0 || number == SIGCHLD) continue;
        /* The terminal's keys reach the whole process group, and so does the program's own kill(0, ...). */
        bool has_it = info.si_code == SI_KERNEL ? number != SIGHUP : info.si_pid == pid;
        if (!has_it) kill(pid, number);
    }
    return status;
}

int process_run(const struct executable *program, char *const *arguments, const struct launch_environment *environment,
                const struct process_inheritance *inheritance, struct process_end *out, struct heapwire_error *err)
{
    *out = (struct process_end){0};
    int cause = (program->program.is_bare_script ? start_with_shell : start)(program->path, arguments, environment,
                                                                             inheritance, &out->pid);
    if (cause) {
        /* The file itself was there a moment ago. */
        out->status = cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
        return error_set(err, HEAPWIRE_EFAILED, "cannot run %.800s: %s", arguments[0],
                         cause == ENOENT ? "its interpreter or dynamic loader is missing" : strerror(cause));
    }
    int status = await_end(out->pid);
    process_was_interrupted(inheritance); /* Forgets the signals that were meant for the program. */
    out->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    out->status = out->signal ? 128 + out->signal : WEXITSTATUS(status);
    return 0;
}
