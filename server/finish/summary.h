/* summary.h: writes what a session that has ended keeps beside its blocks: the survivors, and the plain tables of
 * unfreed stacks. Both calls are made within a transaction. */
#ifndef HEAPWIRE_SERVER_FINISH_SUMMARY_H
#define HEAPWIRE_SERVER_FINISH_SUMMARY_H

#include "server/store/survivors.h"

/* Takes the survivors over, which must have their addresses. If they are NULL, it works them out from the blocks. */
int summary_write(struct store *s, struct survivors *survivors, struct heapwire_error *err);

/* Writes the plain tables again, if there are any, after the symbols have changed. */
int summary_rewrite_names(struct store *s, struct heapwire_error *err);

#endif
