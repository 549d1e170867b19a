/* source_path.h: makes the path of a source file whole and tidy. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_COMMON_SOURCE_PATH_H
#define HEAPWIRE_SERVER_SYMBOLS_COMMON_SOURCE_PATH_H

#include "server/symbols/common/memo.h"

/* Puts dir, which may be NULL, before a relative name, and removes ".", ".." and doubled slashes by their text alone,
 * since the sources need not be on this machine. The result lives in memo. NULL if memory ran out. */
const char *source_path(struct memo *memo, const char *dir, const char *name);

#endif
