/* presence.h: a title's entry in the registry, and the session that it is recording, with their locks in the store.
 *
 * An intake owns one. Where the capture has a key, the presence outlives its connection: reunion.h passes it on to the
 * intake of the title's next. Threads: its owner's. All but presence_open() and presence_close() wait on disk. */
#ifndef HEAPWIRE_SERVER_SESSIONS_TITLES_PRESENCE_H
#define HEAPWIRE_SERVER_SESSIONS_TITLES_PRESENCE_H

#include "server/sessions/titles/registry.h"

struct presence {
    struct title title; /* The owner alone writes its ids and capture, so it reads them without the mutex. */
    struct registry *registry;
    Heapwire__Process *process;
    struct lock_file title_lock, session_lock;
    uint64_t process_birth;   /* 0 unless the process was seen on this machine. */
    bool awaits_hook_reports; /* So whoever began the capture has not been answered. */

    /* Under the registry's mutex. No two presences have one key. */
    bool has_key;
    struct capture_key key;
    struct presence **heir; /* Where a newer connection that has claimed this one keeps its own, or NULL. */
};

/* Copies the process and the address, and enters the title in the registry. Release *out with presence_close(). */
int presence_open(struct registry *registry, const Heapwire__Process *process, const char *address,
                  struct title_link link, struct presence **out, struct heapwire_error *err);

int presence_announce(struct presence *r, struct heapwire_error *err); /* Gives the title its id. */

int presence_begin_session(struct presence *r, const Heapwire__CaptureBegin *begin, struct heapwire_error *err);

/* Goes on with a session in the store, whose lock the caller has put into r->session_lock. */
int presence_reopen_session(struct presence *r, uint64_t id, const struct delivery *stored, struct heapwire_error *err);

/* Ends the session, if any, with cause and detail as for finish_capture(), and gives the key up. */
void presence_end_session(struct presence *r, enum end_cause cause, const char *detail);

/* Meets the oldest expectation of this mark, or with NULL of a new capture. */
void presence_meet_expectation(struct presence *r, const ProtobufCBinaryData *mark);

/* These two need the mutex. The first returns NULL if there is none. */
struct presence *presence_with_key(struct registry *registry, const struct capture_key *key);
void presence_unlist(struct presence *r);

void presence_close(struct presence *r); /* Once it has no session and is not listed. Accepts NULL. */

#endif
