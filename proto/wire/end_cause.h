/* end_cause.h: the causes for which a session ends or has a gap, and the words for each.
 * The wire and the session file hold a cause by its name, since a later version may add one. */
#ifndef HEAPWIRE_PROTO_WIRE_END_CAUSE_H
#define HEAPWIRE_PROTO_WIRE_END_CAUSE_H

#include <stdbool.h>

#include "heapwire.pb-c.h"

enum end_cause {
    /* The agent said so in its goodbye. */
    END_EXIT = HEAPWIRE__GOODBYE__CAUSE__CAUSE_EXIT,
    END_SIGNAL = HEAPWIRE__GOODBYE__CAUSE__CAUSE_SIGNAL,
    END_EXEC = HEAPWIRE__GOODBYE__CAUSE__CAUSE_EXEC,
    END_STOPPED = HEAPWIRE__GOODBYE__CAUSE__CAUSE_STOPPED,
    END_CRASH = HEAPWIRE__GOODBYE__CAUSE__CAUSE_CRASH,
    END_CONFINED = HEAPWIRE__GOODBYE__CAUSE__CAUSE_CONFINED,

    /* There was no goodbye. */
    END_KILLED,
    END_DISCONNECTED,
    END_COLLECTOR_STOPPED,
    END_COLLECTOR_CRASHED,
    END_COPIED,
    END_CUT,
    END_STORAGE_ERROR,
    END_LIMIT,
    END_PROTOCOL_ERROR,
    END_RECORDING_CUT,

    /* Of a gap in a session that goes on. */
    END_BUFFER_FULL,
    END_OUT_OF_MEMORY,

    END_UNKNOWN /* The session is live, or this version does not know the name. */
};

/* Inline for the agent's sake. Not for END_UNKNOWN. */
static inline char *end_cause_name(enum end_cause cause)
{
    static char *const names[END_UNKNOWN] = {
        [END_EXIT] = "exit",
        [END_SIGNAL] = "signal",
        [END_EXEC] = "exec",
        [END_STOPPED] = "stopped",
        [END_CRASH] = "crash",
        [END_CONFINED] = "confined",
        [END_KILLED] = "killed",
        [END_DISCONNECTED] = "disconnected",
        [END_COLLECTOR_STOPPED] = "collector_stopped",
        [END_COLLECTOR_CRASHED] = "collector_crashed",
        [END_COPIED] = "copied",
        [END_CUT] = "cut",
        [END_STORAGE_ERROR] = "storage_error",
        [END_LIMIT] = "limit",
        [END_PROTOCOL_ERROR] = "protocol_error",
        [END_RECORDING_CUT] = "recording_cut",
        [END_BUFFER_FULL] = "buffer_full",
        [END_OUT_OF_MEMORY] = "out_of_memory",
    };
    return names[cause];
}

enum end_cause end_cause_named(const char *name);

static inline enum end_cause end_cause_of(const Heapwire__Session *s)
{
    return end_cause_named(s->end_cause);
}

static inline bool end_cause_has_goodbye(enum end_cause cause)
{
    return cause < END_KILLED;
}

enum end_cause end_cause_of_goodbye(Heapwire__Goodbye__Cause cause);

/* Of a capture that failed with this HEAPWIRE_E code. */
enum end_cause end_cause_of_error(int code);

/* Ends a sentence such as "events were lost, because …". It gives a name that it does not know as it is. */
const char *end_cause_reason(const char *name);

/* How the session ended, with its exit status, such as "exited with status 1". Returns text. */
enum { END_CAUSE_TEXT_BYTES = 256 };
const char *end_cause_describe(char text[END_CAUSE_TEXT_BYTES], const Heapwire__Session *s);

#endif
