/* sender_rights.h: tracks what the sender's thread has given up, and so from which thread it may be restarted.
 *
 * A new thread has the privileges of the one that starts it. Any of the title's threads may end, so the agent's must
 * have no more than each of them, and must not get back from one what it has lost to another.
 * Threads: call these from the title's, in an agent scope and with the sender's lock held. */
#ifndef HEAPWIRE_AGENT_LINUX_PROCESS_SENDER_RIGHTS_H
#define HEAPWIRE_AGENT_LINUX_PROCESS_SENDER_RIGHTS_H

#include "agent/linux/confine/privileges.h"

/* Names a restriction that struct privileges does not show. Threads that make the same one give the same id. */
typedef uint64_t restriction_id;
enum { RESTRICTION_NONE, RESTRICTION_UNIQUE /* It is like no other thread's. */ };

/* Continues an action, as the reason to end the session. */
#define SENDER_RIGHTS_NO_RESTART " on a thread that may have privileges which another has given up"

bool sender_rights_are_callers(void); /* The sender is known to be just like the calling thread. */

/* The caller has nothing that the sender has lost, or is the title's only thread. */
bool sender_rights_allow_restart(void);

bool sender_rights_have_restriction(restriction_id restriction);

/* The sender has nothing that the caller has lost since it had `before`. */
bool sender_rights_follow_already(const struct privileges *before);

/* The caller has come under that restriction, and so has the sender. */
void sender_rights_share_restriction(restriction_id restriction);

void sender_rights_adopt_callers(void); /* The sender has become like the caller. */

/* After the C library has changed the ids of all threads: with the sender among them and like the caller, or while the
 * sender was paused. `before` is what the caller had. */
void sender_rights_refresh(void);
void sender_rights_follow_ids(const struct privileges *before);

void sender_rights_forget(void); /* For a forked child. It needs no lock. */

#endif
