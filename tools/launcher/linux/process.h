/* process.h: runs a program as if the launcher were not there, and outlives it.
 * Threads: call from the main thread. Any other thread must have every signal blocked. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_LINUX_PROCESS_H
#define HEAPWIRE_TOOLS_LAUNCHER_LINUX_PROCESS_H

#include <signal.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "tools/launcher/linux/environment.h"
#include "tools/launcher/linux/executable.h"

/* What the launcher was started with, and so what the program is to start with. */
struct process_inheritance {
    sigset_t blocked, ignored;
    struct rlimit open_files;
};

/* Notes the inheritance, so call it before anything changes that. From then on, Ctrl-C and the like do not end the
 * launcher, and nor does a closed pipe. */
void process_take_signals(struct process_inheritance *out);

/* Makes the launcher, in place of init, the parent of the processes that the program leaves behind. */
void process_adopt_orphans(void);

/* For when the program has ended. Clears away the orphans that have ended too, and tells whether any still runs. */
bool process_reap_orphans(void);

struct process_end {
    pid_t pid;
    int status; /* To exit with: the program's own, or 128 + signal, or a shell's if it could not be started. */
    int signal; /* 0 if it exited. */
};

/* Returns when the program has ended, and meanwhile passes on the signals that were sent to the launcher. Fails only
 * if the program could not be started. */
int process_run(const struct executable *program, char *const *arguments, const struct launch_environment *environment,
                const struct process_inheritance *inheritance, struct process_end *out, struct heapwire_error *err);

/* Whether Ctrl-C or the like has come since the program ended, or since the last call. */
bool process_was_interrupted(const struct process_inheritance *inheritance);

#endif
