/* recording.h: a title's entry in the registry, and the session that it is recording, with their locks in the store.
 *
 * An intake owns one. Where the capture has a key, the recording outlives its connection: reunion.h passes it on to the
 * intake of the title's next. Threads: its owner's. All but recording_open() and recording_close() wait on disk. */
#ifndef HEAPWIRE_SERVER_SESSIONS_TITLES_RECORDING_H
#define HEAPWIRE_SERVER_SESSIONS_TITLES_RECORDING_H

#include "server/sessions/titles/registry.h"

struct recording {
    struct title title; /* The owner alone writes its ids and capture, so it reads them without the mutex. */
    struct registry *registry;
    Heapwire__Process *process;
    struct lock_file title_lock, session_lock;
    uint64_t process_birth;   /* 0 unless the process was seen on this machine. */
    bool awaits_hook_reports; /* So whoever began the capture has not been answered. */

    /* Under the registry's mutex. No two recordings have one key. */
    bool has_key;
    struct capture_key key;
    struct recording **heir; /* Where a newer connection that has claimed this one keeps its own, or NULL. */
};

/* Copies the process and the address, and enters the title in the registry. Release *out with recording_close(). */
int recording_open(struct registry *registry, const Heapwire__Process *process, const char *address,
                   struct title_link link, struct recording **out, struct heapwire_error *err);

int recording_announce(struct recording *r, struct heapwire_error *err); /* Gives the title its id. */

int recording_begin_session(struct recording *r, const Heapwire__CaptureBegin *begin, struct heapwire_error *err);

/* Goes on with a session in the store, whose lock the caller has put into r->session_lock. */
int recording_reopen_session(struct recording *r, uint64_t id, const struct delivery *stored,
                             struct heapwire_error *err);

/* Ends the session, if any, with cause and detail as for finish_capture(), and gives the key up. */
void recording_end_session(struct recording *r, enum end_cause cause, const char *detail);

/* Meets the oldest expectation of this mark, or with NULL of a new capture. */
void recording_meet_expectation(struct recording *r, const ProtobufCBinaryData *mark);

/* These two need the mutex. The first returns NULL if there is none. */
struct recording *recording_with_key(struct registry *registry, const struct capture_key *key);
void recording_unlist(struct recording *r);

void recording_close(struct recording *r); /* Once it has no session and is not listed. Accepts NULL. */

#endif
