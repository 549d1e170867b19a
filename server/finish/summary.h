/* summary.h: the last writes to a session file. */
#ifndef HEAPWIRE_SERVER_FINISH_SUMMARY_H
#define HEAPWIRE_SERVER_FINISH_SUMMARY_H

#include "heapwire.pb-c.h"
#include "server/ingest/names/resolver.h"
#include "server/store/survivors.h"

/* Marks a session that is live as ended and incomplete. detail may be NULL. */
int ending_without_goodbye(struct store *s, const char *cause, const char *detail, struct heapwire_error *err);

/* Within a transaction: writes the survivors and the plain tables of unfreed stacks. It takes over the survivors.
 * If they are NULL, it works them out from the blocks. */
int ending_summarize(struct store *s, struct survivors *survivors, struct heapwire_error *err);

/* Within a transaction: writes those plain tables again, if there are any, after the symbols have changed. */
int ending_rewrite_frames(struct store *s, struct heapwire_error *err);

/* Outside a transaction: ends a session from what has been committed. The cause is committed first, so that a file
 * with no room for the rest still says what happened, and still answers. */
int ending_from_store(struct store *s, struct symbol_dirs dirs, const char *cause, const char *detail,
                      struct heapwire_error *err);

/* As parameters of a statement. */
struct value ending_exit_code(const Heapwire__ExitStatus *status);
struct value ending_signal(const Heapwire__ExitStatus *status);

#endif
