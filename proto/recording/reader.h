/* reader.h: reads the messages of a recording, one chunk at a time, and trusts none of its bytes.
 * Threads: calls wait on disk. One at a time per reader. */
#ifndef HEAPWIRE_PROTO_RECORDING_READER_H
#define HEAPWIRE_PROTO_RECORDING_READER_H

#include "proto/base/array.h"
#include "proto/os/files.h"
#include "proto/wire/recording.h"

/* Starts as zeros. The caller may read the first four. */
struct recording_reader {
    const char *path;
    struct recording_header header;
    uint64_t file_bytes; /* That count, as of when it was opened. */
    uint64_t offset;     /* Where the chunks that have been read end. */

    bool is_open;
    uv_file file;
    struct ZSTD_DCtx_s *decompressor;
    struct bytes packed, chunk;
    size_t next_packed, next_message; /* Within those. The first is at `offset`. */
    uint64_t unpacked_bytes, started_unix_ns;
};

struct recorded_message {
    const uint8_t *framed; /* Behind its length, which is not 0. NULL after the last one. */
    size_t framed_bytes;
    uint64_t started_unix_ns; /* Not 0 if this is the Hello with which a program's messages begin. */
};

/* Borrows the path. Close the reader after a failure too. */
int recording_reader_open(struct recording_reader *r, const char *path, struct heapwire_error *err);
void recording_reader_close(struct recording_reader *r);

/* The message lasts until the next call. A file that is cut short ends with its last whole chunk, and is no failure. */
int recording_reader_next(struct recording_reader *r, struct recorded_message *out, struct heapwire_error *err);
void recording_reader_rewind(struct recording_reader *r);

/* Whether it has all that the agent wrote, up to its last goodbye. */
bool recording_reader_is_whole(const struct recording_reader *r);

bool recording_is_at(const char *path); /* By its first bytes. Accepts NULL. */

#endif
