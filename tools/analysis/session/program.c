#include "tools/analysis/session/program.h"

#include <string.h>

/* A version may follow, as in python3.11. */
static bool is_among(const char *program, const char *const *names)
{
    for (; *names; names++) {
        size_t length = strlen(*names);
        if (strncmp(program, *names, length) == 0 && !program[length + strspn(program + length, "0123456789.")])
            return true;
    }
    return false;
}

const char *program_name(const Heapwire__Session *s)
{
    return *s->started_as ? s->started_as : s->program;
}

bool program_is_same(const Heapwire__Session *a, const Heapwire__Session *b)
{
    if (strcmp(program_name(a), program_name(b)) == 0) return true;
    return (!*a->started_as || !*b->started_as) && strcmp(a->program, b->program) == 0;
}

static bool is_of_one_of(const Heapwire__Session *s, const char *const *names)
{
    return is_among(s->program, names) || is_among(s->started_as, names);
}

bool program_is_shell(const Heapwire__Session *s)
{
    static const char *const shells[] = {"sh",   "ash", "bash", "busybox", "csh", "dash",
                                         "fish", "ksh", "tcsh", "zsh",     NULL};
    return is_of_one_of(s, shells);
}

bool program_is_wrapper(const Heapwire__Session *s)
{
    static const char *const wrappers[] = {"cmake", "cmd.exe",  "ctest",   "env",        "flock", "gmake",
                                           "make",  "ninja",    "node",    "nohup",      "perl",  "powershell.exe",
                                           "pwsh",  "pwsh.exe", "python",  "python.exe", "ruby",  "setsid",
                                           "sudo",  "time",     "timeout", "xargs",      NULL};
    return program_is_shell(s) || is_of_one_of(s, wrappers);
}
