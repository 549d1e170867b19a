/* lineage.h: tells which of the title's threads may start one of the agent's.
 *
 * A new thread has the privileges of the one that starts it. Any of the title's threads may end, so the agent's must
 * have no more than each of them, and must not get back from one what it has lost to another.
 * Threads: call these from the title's, in an errand and with the sender's lock held. */
#ifndef HEAPWIRE_AGENT_LINUX_LINEAGE_H
#define HEAPWIRE_AGENT_LINUX_LINEAGE_H

#include "agent/linux/privileges.h"

/* Stands for a restriction that struct privileges does not show. Threads that make the same one give the same mark. */
typedef uint64_t lineage_mark;
enum { MARK_NONE, MARK_UNIQUE /* It is like no other thread's. */ };

/* Continues a deed, as the reason to end the session. */
#define LINEAGE_DEAD_END " on a thread that may have privileges which another has given up"

bool lineage_is_callers(void);    /* The sender is known to be just like the calling thread. */
bool lineage_admits_caller(void); /* The caller has nothing that the sender has lost, or is the title's only thread. */

bool lineage_has_mark(lineage_mark mark);             /* The sender is under that restriction. */
bool lineage_covers(const struct privileges *before); /* It has nothing that the caller has lost since then. */

void lineage_mark_caller(lineage_mark mark); /* It has come under that restriction, and so has the sender. */
void lineage_adopt_caller(void);             /* The sender has become like it. */

/* After the C library has changed the ids of all threads: with the sender among them and like the caller, or while the
 * sender was paused. `before` is what the caller had. */
void lineage_refresh(void);
void lineage_follow_ids(const struct privileges *before);

void lineage_forget(void); /* For a forked child. It needs no lock. */

#endif
