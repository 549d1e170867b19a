/* title_text.h: makes a name from a title fit to store: valid UTF-8, and no longer than the limit. */
#ifndef HEAPWIRE_SERVER_INGEST_WRITE_TITLE_TEXT_H
#define HEAPWIRE_SERVER_INGEST_WRITE_TITLE_TEXT_H

#include "heapwire.pb-c.h"

/* The caller frees the result. NULL if memory ran out. */
char *title_text(ProtobufCBinaryData name);
char *title_string(const char *text);

#endif
