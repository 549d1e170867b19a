/* download_log.h: reads what libdebuginfod logs of one request. Its result is the same for a file that no server has,
 * an HTTP error and a cut download, so only the log tells them apart. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_DOWNLOAD_LOG_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_DOWNLOAD_LOG_H

#include <stdbool.h>

#include "proto/os/files.h"

enum { DOWNLOAD_LOG_TEXT_BYTES = 160 };

/* What the log does not tell is empty. */
struct download_log {
    char cache_folder[FILES_PATH_BYTES];
    bool asked_a_server;
    char failure[DOWNLOAD_LOG_TEXT_BYTES]; /* Of the first server that did anything but send the file or say that it has
                                              none. */
};

/* Reads the log and closes it. With DEBUGINFOD_VERBOSE set, it also copies it to stderr. fd may be negative. */
void download_log_finish(int fd, struct download_log *out);

#endif
