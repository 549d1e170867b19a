/* ending.h: takes back what finishing a session has written, so that the file is that of a live one again. */
#ifndef HEAPWIRE_SERVER_INGEST_STATE_ENDING_H
#define HEAPWIRE_SERVER_INGEST_STATE_ENDING_H

#include "server/store/store.h"

/* Within the caller's transaction. The session may be live, or finished in part. */
int ending_undo(struct store *s, struct heapwire_error *err);

#endif
