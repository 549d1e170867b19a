/* regular_file.h: an open file that anyone may have written, and may write again while it is open. It is read and never
 * mapped, because touching a mapping raises SIGBUS once someone has truncated the file. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_COMMON_REGULAR_FILE_H
#define HEAPWIRE_SERVER_SYMBOLS_COMMON_REGULAR_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/os/files.h"

struct regular_file {
    char *path;
    uv_file fd; /* Or negative. */
    uv_stat_t opened_as;
    bool changed; /* It is no longer what was opened. */
};

/* The folder of the real file at path, not that of a symbolic link to it. It has no slash at its end. */
void regular_file_folder_of(const char *path, char out[FILES_PATH_BYTES]);

/* Opens path for reading only if it is a regular file and no session's, without ever waiting. Otherwise sets *why to a
 * static phrase, such as "is missing". Close f whether it succeeds or not.
 * Every file that may hold symbols is opened here, never by a library: see proto/os/symbol_file.h. */
bool regular_file_open(struct regular_file *f, const char *path, const char **why);
void regular_file_close(struct regular_file *f);

/* Reads all of the bytes, or fails. */
bool regular_file_read(const struct regular_file *f, uint64_t offset, void *out, size_t size_bytes);

/* The same into memory that the caller frees, with a zero after the bytes. NULL on failure. */
uint8_t *regular_file_load(const struct regular_file *f, uint64_t offset, uint64_t size_bytes);

/* Whether what has been read so far can be trusted. Once false it stays so. A deployment may touch the file or copy the
 * same build over it, so a new time alone is put to is_same_build. */
bool regular_file_unchanged(struct regular_file *f, bool (*is_same_build)(const void *context), const void *context);

#endif
