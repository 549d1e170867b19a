/* intake.h: turns one agent's messages into sessions in the store, one per capture.
 * Threads: the first two calls are quick and may be made on the loop. The others wait on disk, and belong to one
 * thread. */
#ifndef HEAPWIRE_SERVER_SESSIONS_TITLES_INTAKE_H
#define HEAPWIRE_SERVER_SESSIONS_TITLES_INTAKE_H

#include "server/sessions/titles/registry.h"

struct recorder;

/* Borrows everything until recorder_close(). NULL if memory ran out. */
struct recorder *recorder_open(struct registry *registry, const Heapwire__Process *process, const char *address,
                               struct title_link link);

/* Says that no more messages will arrive than those that are already waiting. */
void recorder_note_leaving(struct recorder *r);

/* After a failure of any of these three, only recorder_finish() and recorder_close() may follow. */
int recorder_announce(struct recorder *r, struct heapwire_error *err); /* Gives the title its id. Comes first. */
int recorder_apply(struct recorder *r, const Heapwire__AgentMessage *message, struct heapwire_error *err);
int recorder_tick(struct recorder *r, struct heapwire_error *err); /* As often as capture_tick() asks. */

/* Ends the running session, if any, with cause and detail as for capture_finish(), and withdraws the title. */
void recorder_finish(struct recorder *r, const char *cause, const char *detail);

/* Follows recorder_finish(), on any thread. Accepts NULL. */
void recorder_close(struct recorder *r);

#endif
