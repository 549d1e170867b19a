/* reopening.h: finds the session of a returning title in the store, and opens it again.
 * Threads: that of the title's intake. It waits on disk. */
#ifndef HEAPWIRE_SERVER_SESSIONS_TITLES_REOPENING_H
#define HEAPWIRE_SERVER_SESSIONS_TITLES_REOPENING_H

#include "server/sessions/titles/presence.h"

enum reopening_outcome {
    REOPENING_DONE,     /* The presence has the session. */
    REOPENING_FINISHED, /* The session has ended with the title's goodbye, and needs nothing more. */
    REOPENING_ABSENT,   /* The capture's beginning never reached a file. */
    REOPENING_LATER,    /* The file is in use, or the collector is stopping. */
    REOPENING_REFUSED,
};

struct reopening {
    enum reopening_outcome outcome;
    uint64_t session_id, message_count; /* For the first two. */
    struct heapwire_error reason;       /* For the last two. */
};

/* For a presence that has the key, and no session. */
void reopening_try(struct presence *r, const Heapwire__ResumeCapture *resume, struct reopening *out);

#endif
