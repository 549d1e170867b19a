/* files.h: libuv's file calls in their blocking form. A negative result is a libuv error code. */
#ifndef HEAPWIRE_PROTO_OS_FILES_H
#define HEAPWIRE_PROTO_OS_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <uv.h>

#include "proto/os/disk.h"

enum { FILES_PATH_BYTES = 4096, FILES_NAME_BYTES = 256 };

/* Formats a path. Fails if it is too long. */
int files_path(char path[FILES_PATH_BYTES], const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For the small files beside the sessions: follows no link, and does not wait on a pipe. Returns the file. */
uv_file files_open(const char *path, int flags);
uv_file files_open_or_create(const char *path, enum disk_content content); /* To read and write. */
void files_close(uv_file file);                                            /* Accepts a negative one. */

/* For the files that a user names, which may be pipes or devices. The first returns how many bytes it has read. */
int files_read_start(const char *path, void *out, size_t size_bytes);
uv_file files_open_input(const char *path);
int files_open_output(const char *path, FILE **out);

/* The first returns how many bytes it has read, which is all of them unless the file ends. */
int64_t files_read(uv_file file, int64_t offset, void *out, size_t size_bytes);
int files_write(uv_file file, int64_t offset, const void *bytes, size_t size_bytes);

/* Reads from the start, at most size_bytes - 1, and terminates the text. */
int files_read_text(uv_file file, char *text, size_t size_bytes);
int files_write_text(uv_file file, const char *text); /* At the start, over what is there. */
int files_truncate(uv_file file);
int files_sync(uv_file file);

int files_stat(const char *path, uv_stat_t *out);
int files_stat_link(const char *path, uv_stat_t *out); /* Of a link itself. */
int files_stat_open(uv_file file, uv_stat_t *out);
bool files_exists(const char *path);
bool files_is_regular(const char *path);
bool files_is_folder(const char *path);
bool files_is_program(const char *path);
int files_disk_space(const char *path, uint64_t *free_bytes, uint64_t *total_bytes); /* Free for any account. */
int files_check_writable(const char *path);
bool files_is_at(uv_file file, const char *path); /* False once the open file has been removed or replaced. */
int files_real_path(const char *path, char out[FILES_PATH_BYTES]);

/* Gives `from` the owner and mode of `to`, and renames it once all of it is on the disk. No connection of SQLite's may
 * have it open. */
int files_replace(const char *from, const char *to);

int files_rename(const char *from, const char *to);
int files_remove(const char *path);
int files_set_group(const char *path, uint64_t group); /* Follows no link. */

/* A folder's entries, in no order. Zero it and set `folder`. A folder that cannot be read has none. */
struct files_listing {
    const char *folder;
    char path[FILES_PATH_BYTES]; /* Of the current entry. One whose path is too long is left out. */
    const char *name;
    bool is_folder; /* And not a link to one. */
    uv_dir_t *dir;
};
bool files_next_entry(struct files_listing *l);
void files_end_listing(struct files_listing *l);

/* Makes it for its owner alone, with its parents, and waits until the disk has them. It may exist. */
int files_make_dirs(const char *path);

#endif
