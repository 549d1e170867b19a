/* symbol_file.h: how the readers of symbols reach files that anyone may have written, and files with no name.
 * A negative result is a libuv error code. */
#ifndef HEAPWIRE_PROTO_OS_SYMBOL_FILE_H
#define HEAPWIRE_PROTO_OS_SYMBOL_FILE_H

#include <uv.h>

/* Opens a file to read, without ever waiting or touching a device. It fails with UV_EFTYPE unless that is a regular
 * file, with UV_EOF if it is empty, and with UV_ENOSYS if the system lacks what the checks take.
 *
 * It fails with UV_EILSEQ for what may be a session and is no ELF, PE or PDB file. Closing any descriptor of a file
 * drops all of the process's POSIX locks on it. SQLite has such locks on a session and its -shm file, and without them
 * the next program to read the session cuts that file short under the collector. A name proves nothing, since links can
 * give those files any other. A port whose locks are not like that needs no such check. */
uv_file symbol_file_open(const char *path, uv_stat_t *status);

/* An empty file to read and write, which is gone once it is closed. The label is only for debuggers. */
uv_file symbol_file_create(const char *label);

/* Paths that lead to a file for as long as it is open, whatever has become of its name. */
enum { SYMBOL_FILE_PATH_BYTES = 48 };
void symbol_file_path(uv_file file, char out[SYMBOL_FILE_PATH_BYTES]);
void symbol_file_path_for_child(uv_file file, char out[SYMBOL_FILE_PATH_BYTES]);

#endif
