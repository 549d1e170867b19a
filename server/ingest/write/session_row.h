/* session_row.h: the writes that say whose session a file is, and how it ended. */
#ifndef HEAPWIRE_SERVER_INGEST_WRITE_SESSION_ROW_H
#define HEAPWIRE_SERVER_INGEST_WRITE_SESSION_ROW_H

#include "heapwire.pb-c.h"
#include "proto/wire/end_cause.h"
#include "server/store/store.h"

/* Makes the file of a live session with no events. It gets its name only once it is on the disk, so that neither a kill
 * nor a power cut leaves one that fails to open. Until then it is at draft_path. */
int session_row_create(const char *path, const char *draft_path, uint64_t session_id, const Heapwire__Process *process,
                       const Heapwire__CaptureBegin *begin, struct heapwire_error *err);

int session_row_add_note(struct store *s, const char *kind, ProtobufCBinaryData text, struct heapwire_error *err);
int session_row_rename(struct store *s, const char *name, struct heapwire_error *err);

/* These end a session that is live. Without a goodbye it is incomplete, and detail (or NULL) goes into its warning. */
int session_row_end_with_goodbye(struct store *s, const Heapwire__Goodbye *goodbye, struct heapwire_error *err);
int session_row_end(struct store *s, enum end_cause cause, const char *detail, struct heapwire_error *err);

/* Records how the process ended, as its launcher saw it. A session that the process outlived is left alone. */
int session_row_set_exit(struct store *s, const Heapwire__ExitStatus *status, struct heapwire_error *err);

#endif
