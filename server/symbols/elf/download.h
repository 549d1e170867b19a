/* download.h: fetches files by build id from the debuginfod servers in DEBUGINFOD_URLS, into the client's own cache. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_DOWNLOAD_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_DOWNLOAD_H

#include "server/symbols/common/symbol.h"

enum download_kind { DOWNLOAD_DEBUG_INFO, DOWNLOAD_EXECUTABLE };

/* Whether there is a server to ask for the request's module. */
bool download_is_possible(const struct symbols_request *request);

struct download {
    enum download_kind kind;
    /* Gets the file. It returns NULL, or why the file will not do, as in "is of another build". */
    const char *(*take)(const char *path, void *context);
    void *context;
    char failure[SYMBOLS_FAILURE_BYTES]; /* Left as it is if the file was taken, or if no server has it. */
};

/* Nothing that would keep a later download from succeeding stays in the cache after a failure. */
void download(const struct symbols_request *request, struct download *d);

#endif
