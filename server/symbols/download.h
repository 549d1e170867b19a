/* download.h: fetches files by build id from the debuginfod servers in DEBUGINFOD_URLS, into the client's own cache. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_DOWNLOAD_H
#define HEAPWIRE_SERVER_SYMBOLS_DOWNLOAD_H

#include "server/symbols/symbols.h"

enum download_kind { DOWNLOAD_DEBUG_INFO, DOWNLOAD_EXECUTABLE };

/* Whether there is a server to ask for the request's module. */
bool download_is_possible(const struct symbols_request *request);

/* Returns the file's path, which the caller frees. NULL if no server has it, or if request->downloads has a failure. */
char *download(const struct symbols_request *request, enum download_kind kind);

#endif
