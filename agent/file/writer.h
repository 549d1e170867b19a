/* writer.h: chooses the recording's file, and puts messages into it in compressed chunks. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_FILE_WRITER_H
#define HEAPWIRE_AGENT_FILE_WRITER_H

#include "agent/base/settings.h"
#include "agent/file/page_buffer.h"
#include "heapwire.pb-c.h"
#include "proto/wire/recording.h"

/* Starts as zeros. */
struct writer {
    char path[RECORDING_PATH_BYTES + 32];
    const char *failure; /* Why it can write no more. The file says so too. */
    struct recording_header header;
    uint64_t size_bytes, started_unix_ns;
    struct page_buffer chunk, packed, workspace;
    struct ZSTD_CCtx_s *compressor;
};

/* Returns whether the file is open. Close the writer in either case. */
bool writer_open(struct writer *w, const struct settings *settings);
void writer_close(struct writer *w);

/* These keep a message for the next chunk. The first takes one that is packed, behind its length. */
void writer_add_packed(struct writer *w, const uint8_t *bytes, size_t size_bytes);
void writer_add(struct writer *w, const ProtobufCMessage *message);

/* Hands that chunk to the OS, and has the header say what the file is after it. */
void writer_flush(struct writer *w, enum recording_state state);

void writer_fail(struct writer *w, const char *why); /* The text must last. */

#endif
