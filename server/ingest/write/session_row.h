/* session_row.h: the first writes to a session file, which say whose session it is. */
#ifndef HEAPWIRE_SERVER_INGEST_WRITE_SESSION_ROW_H
#define HEAPWIRE_SERVER_INGEST_WRITE_SESSION_ROW_H

#include "server/ingest/capture.h"
#include "server/store/store.h"

/* Leaves a live session with no events, committed. The caller releases *out, even after a failure. */
int opening_create(const struct capture_options *options, struct store **out, struct heapwire_error *err);

int opening_add_note(struct store *s, const char *kind, ProtobufCBinaryData text, struct heapwire_error *err);

#endif
