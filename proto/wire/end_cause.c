#include "proto/end_cause.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define GOODBYE(name) HEAPWIRE__GOODBYE__CAUSE__CAUSE_##name

enum { GOODBYE_COUNT = GOODBYE(CONFINED) + 1 };

static const struct cause {
    const char *name, *reason;
    const char *verb; /* Where it is the title that ended. */
} causes[] = {
    [GOODBYE(EXIT)] = {"exit", "the title exited", "exited"},
    [GOODBYE(SIGNAL)] = {"signal", "the title got a signal", "ended"},
    [GOODBYE(EXEC)] = {"exec", "the title became another program", "replaced by another program (exec)"},
    [GOODBYE(STOPPED)] = {"stopped", "the capture was stopped", NULL},
    [GOODBYE(CRASH)] = {"crash", "the title crashed", "crashed"},
    [GOODBYE(CONFINED)] = {"confined", "the title restricted itself so that the agent had to stop", NULL},
    [GOODBYE_COUNT] = {"killed", "the title was killed", "killed"},
    {"disconnected", "the connection to the title was lost", NULL},
    {"collector_stopped", "the collector was stopped", NULL},
    {"collector_crashed", "the collector died", NULL},
    {"copied", "this is a copy, made while it was being recorded", NULL},
    {"storage_error", "the session could not be stored", NULL},
    {"limit", "a limit was reached", NULL},
    {"protocol_error", "the agent sent a bad message", NULL},
    {"buffer_full", "the agent's buffer was full", NULL},
    {"out_of_memory", "the agent ran out of memory", NULL},
};

static const struct cause *find(const char *name)
{
    for (size_t i = 0; i < sizeof causes / sizeof *causes; i++)
        if (strcmp(name, causes[i].name) == 0) return &causes[i];
    return NULL;
}

const char *end_cause_of_goodbye(Heapwire__Goodbye__Cause cause)
{
    return causes[(unsigned)cause < GOODBYE_COUNT ? cause : GOODBYE(EXIT)].name;
}

bool end_cause_has_goodbye(const char *cause)
{
    const struct cause *known = find(cause);
    return known && known < causes + GOODBYE_COUNT;
}

const char *end_cause_reason(const char *cause)
{
    const struct cause *known = find(cause);
    return known ? known->reason : cause;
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

const char *end_cause_describe(char text[END_CAUSE_TEXT_BYTES], const Heapwire__Session *s)
{
    const struct cause *known = find(s->end_cause);
    bool is_own_end = known && known->verb, crashed = known == &causes[GOODBYE(CRASH)];
    const char *phrase = !known       ? "ended for a reason that this version does not know"
                         : is_own_end ? known->verb
                                      : known->reason;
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
                 status->signal, strsignal((int)status->signal));
    else
        snprintf(text, END_CAUSE_TEXT_BYTES, "%s", phrase);
    return text;
}
