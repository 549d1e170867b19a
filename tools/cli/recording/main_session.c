#include "tools/cli/recording/main_session.h"

#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"

/* Each comparison costs a query. Past this many, a session is compared only if it has more events than the best. */
enum { MAX_COMPARED = 64 };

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

const char *main_session_program(const Heapwire__Session *s)
{
    return *s->started_as ? s->started_as : s->program;
}

bool main_session_is_same_program(const Heapwire__Session *a, const Heapwire__Session *b)
{
    if (strcmp(main_session_program(a), main_session_program(b)) == 0) return true;
    return (!*a->started_as || !*b->started_as) && strcmp(a->program, b->program) == 0;
}

static bool is_of_one_of(const Heapwire__Session *s, const char *const *names)
{
    return is_among(s->program, names) || is_among(s->started_as, names);
}

static bool is_shell(const Heapwire__Session *s)
{
    static const char *const shells[] = {"sh",   "ash", "bash", "busybox", "csh", "dash",
                                         "fish", "ksh", "tcsh", "zsh",     NULL};
    return is_of_one_of(s, shells);
}

bool main_session_is_wrapper(const Heapwire__Session *s)
{
    static const char *const wrappers[] = {"cmake", "cmd.exe",  "ctest",   "env",        "flock", "gmake",
                                           "make",  "ninja",    "node",    "nohup",      "perl",  "powershell.exe",
                                           "pwsh",  "pwsh.exe", "python",  "python.exe", "ruby",  "setsid",
                                           "sudo",  "time",     "timeout", "xargs",      NULL};
    return is_shell(s) || is_of_one_of(s, wrappers);
}

/* Higher is more likely to be the title. */
static int rank(const Heapwire__Session *s, bool several_processes)
{
    return (strcmp(s->end_cause, "exec") != 0) + (several_processes && !is_shell(s) ? 2 : 0);
}

/* A list of sessions has no totals, so they are asked for. After one failure they are done without. */
static const Heapwire__Session *with_totals(struct invocation *call, const Heapwire__Session *s, bool *failed)
{
    Heapwire__InfoQuery query = HEAPWIRE__INFO_QUERY__INIT;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.session = invocation_keep(call, memory_copy(format_id(s->id).text));
    request.query_case = HEAPWIRE__REQUEST__QUERY_INFO;
    request.info = &query;
    const Heapwire__Session *whole = NULL;
    *failed = *failed || connection_ask_session(call, &request, &whole) != 0;
    return *failed ? s : whole;
}

/* Allocators overlap, so the largest stands for all. Address space and mapped files say little of a program's work. */
static uint64_t allocated_bytes(const Heapwire__Session *s)
{
    uint64_t most = 0;
    for (size_t i = 0; i < s->n_allocators; i++) {
        const Heapwire__AllocatorSummary *a = s->allocators[i];
        if (strcmp(a->allocator, "reserved") != 0 && strcmp(a->allocator, "mapped") != 0 && a->allocated_bytes > most)
            most = a->allocated_bytes;
    }
    return most;
}

const Heapwire__Session *main_session_choose(struct invocation *call, const Heapwire__Response *answer,
                                             bool several_processes)
{
    const Heapwire__Session *best = answer->sessions[0];
    for (size_t i = 1; i < answer->n_sessions; i++)
        if (rank(answer->sessions[i], several_processes) >= rank(best, several_processes)) best = answer->sessions[i];
    bool failed = false;
    best = with_totals(call, best, &failed);
    for (size_t i = 0, compared = 0; several_processes && i < answer->n_sessions; i++) {
        const Heapwire__Session *s = answer->sessions[i];
        if (s->id == best->id || rank(s, true) < rank(best, true)) continue;
        if (++compared > MAX_COMPARED && s->event_count <= best->event_count) continue;
        s = with_totals(call, s, &failed);
        if (allocated_bytes(s) > allocated_bytes(best)) best = s;
    }
    return best;
}
