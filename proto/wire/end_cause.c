#include "proto/wire/end_cause.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/error.h"
#include "proto/base/numbers.h"

static const struct {
    const char *reason;
    const char *verb; /* Where it is the title that ended. */
} words[END_UNKNOWN + 1] = {
    [END_EXIT] = {"the title exited", "exited"},
    [END_SIGNAL] = {"the title got a signal", "ended"},
    [END_EXEC] = {"the title became another program", "replaced by another program (exec)"},
    [END_STOPPED] = {"the capture was stopped", NULL},
    [END_CRASH] = {"the title crashed", "crashed"},
    [END_CONFINED] = {"the title restricted itself so that the agent had to stop", NULL},
    [END_KILLED] = {"the title was killed", "killed"},
    [END_DISCONNECTED] = {"the connection to the title was lost", NULL},
    [END_COLLECTOR_STOPPED] = {"the collector was stopped", NULL},
    [END_COLLECTOR_CRASHED] = {"the collector died", NULL},
    [END_COPIED] = {"this is a copy, made while it was being recorded", NULL},
    [END_CUT] = {"this was cut out of a longer session", NULL},
    [END_STORAGE_ERROR] = {"the session could not be stored", NULL},
    [END_LIMIT] = {"a limit was reached", NULL},
    [END_PROTOCOL_ERROR] = {"the agent sent a bad message", NULL},
    [END_RECORDING_CUT] = {"the recording ends early", NULL},
    [END_BUFFER_FULL] = {"the agent's buffer was full", NULL},
    [END_OUT_OF_MEMORY] = {"the agent ran out of memory", NULL},
    [END_UNKNOWN] = {"ended for a reason that this version does not know", NULL},
};

enum end_cause end_cause_named(const char *name)
{
    enum end_cause cause = 0;
    while (cause < END_UNKNOWN && strcmp(name, end_cause_name(cause)) != 0) cause++;
    return cause;
}

enum end_cause end_cause_of_goodbye(Heapwire__Goodbye__Cause cause)
{
    return (unsigned)cause < END_KILLED ? (enum end_cause)cause : END_EXIT;
}

enum end_cause end_cause_of_error(int code)
{
    return code == HEAPWIRE_EPROTO ? END_PROTOCOL_ERROR : code == HEAPWIRE_ELIMIT ? END_LIMIT : END_STORAGE_ERROR;
}

const char *end_cause_reason(const char *name)
{
    enum end_cause cause = end_cause_named(name);
    return cause == END_UNKNOWN ? name : words[cause].reason;
}

static const char *windows_status_meaning(int64_t status)
{
    switch (status) {
    case 0x20474343:
    case 0xe06d7363: return " (a C++ exception)";
    case 0x80000003: return " (breakpoint)";
    case 0xc0000005: return " (access violation)";
    case 0xc0000017: return " (out of memory)";
    case 0xc000001d: return " (illegal instruction)";
    case 0xc0000094: return " (division by zero)";
    case 0xc00000fd: return " (stack overflow)";
    case 0xc0000409:
    case 0xc0000602: return " (abort, or another fail-fast)";
    case 0xc000013a: return " (Ctrl-C)";
    case 0xc0000374: return " (heap corruption)";
    default: return "";
    }
}

/* As glibc words it. The number is a Linux kit's, whatever this machine is. */
static const char *signal_meaning(uint32_t number, char room[static 32])
{
    /* clang-format off */
    static const char *const meanings[] = {
        "Hangup", "Interrupt", "Quit", "Illegal instruction", "Trace/breakpoint trap", "Aborted", "Bus error",
        "Floating point exception", "Killed", "User defined signal 1", "Segmentation fault", "User defined signal 2",
        "Broken pipe", "Alarm clock", "Terminated", "Stack fault", "Child exited", "Continued", "Stopped (signal)",
        "Stopped", "Stopped (tty input)", "Stopped (tty output)", "Urgent I/O condition", "CPU time limit exceeded",
        "File size limit exceeded", "Virtual timer expired", "Profiling timer expired", "Window changed",
        "I/O possible", "Power failure", "Bad system call"};
    /* clang-format on */
    enum { FIRST_REAL_TIME = 34, LAST_REAL_TIME = 64 };
    if (number && number <= COUNT_OF(meanings)) return meanings[number - 1];
    if (number >= FIRST_REAL_TIME && number <= LAST_REAL_TIME)
        snprintf(room, 32, "Real-time signal %d", (int)number - FIRST_REAL_TIME);
    else
        snprintf(room, 32, "Unknown signal %d", (int)number);
    return room;
}

const char *end_cause_describe(char text[END_CAUSE_TEXT_BYTES], const Heapwire__Session *s)
{
    enum end_cause cause = end_cause_of(s);
    bool is_own_end = words[cause].verb != NULL, crashed = cause == END_CRASH;
    const char *phrase = is_own_end ? words[cause].verb : words[cause].reason;
    const Heapwire__ExitStatus *status = s->exit_status;
    bool has_code = status && status->how_case == HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE;
    /* Windows' own statuses are known by their hexadecimal form. */
    if (has_code && (crashed || status->exit_code > INT32_MAX))
        snprintf(text, END_CAUSE_TEXT_BYTES, "%s%s with %s 0x%08" PRIX64 "%s", phrase,
                 is_own_end ? "" : "; the title exited", crashed ? "exception" : "status", (uint64_t)status->exit_code,
                 windows_status_meaning(status->exit_code));
    else if (has_code)
        snprintf(text, END_CAUSE_TEXT_BYTES, "%s%s with status %" PRId64, phrase,
                 is_own_end ? "" : "; the title exited", status->exit_code);
    else if (status && status->how_case == HEAPWIRE__EXIT_STATUS__HOW_SIGNAL)
        snprintf(text, END_CAUSE_TEXT_BYTES, "%s%s by signal %u (%s)", phrase, is_own_end ? "" : "; the title ended",
                 status->signal, signal_meaning(status->signal, (char[32]){0}));
    else
        snprintf(text, END_CAUSE_TEXT_BYTES, "%s", phrase);
    return text;
}
