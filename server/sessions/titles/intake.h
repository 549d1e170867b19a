/* intake.h: the main loop of ingest. It takes one agent's messages from its inbox, and turns them into sessions in
 * the store, one per capture.
 * Threads: intake_run() and intake_finish() wait on disk. The others are quick, and are for the loop. */
#ifndef HEAPWIRE_SERVER_SESSIONS_TITLES_INTAKE_H
#define HEAPWIRE_SERVER_SESSIONS_TITLES_INTAKE_H

#include "server/sessions/titles/inbox.h"
#include "server/sessions/titles/registry.h"

struct intake;

/* Copies the process and the address, and borrows the rest until intake_close(). agent_token, unless NULL, is kept in
 * the store. */
int intake_open(struct registry *registry, const Heapwire__Process *process, const char *address,
                const char *agent_token, struct title_link link, struct intake **out, struct heapwire_error *err);
struct inbox *intake_inbox(struct intake *in);

/* Says that no more messages will arrive than those that are already waiting. detail may be NULL. */
void intake_note_leaving(struct intake *in, enum end_cause cause, const struct heapwire_error *detail);

/* Stores messages until the title has left, waits for it if it may come back, and then finishes.
 * After a failure, the caller finishes instead. */
int intake_run(struct intake *in, struct heapwire_error *err);

/* Ends the running session, if any, with cause and detail as for finish_capture(), and withdraws the title. */
void intake_finish(struct intake *in, enum end_cause cause, const char *detail);

void intake_close(struct intake *in); /* Once it has finished. */

#endif
