/* cut.h: makes a small session out of a range of a large one. It is folded before the range, and ends with it.
 * Threads: it waits on disk, so it does not belong on the loop. */
#ifndef HEAPWIRE_SERVER_CUT_CUT_H
#define HEAPWIRE_SERVER_CUT_CUT_H

#include "server/query/engine/context.h"

/* Writes a new file, which then needs finish_file(). The selection may have only from_time and to_time. A view of a
 * live session must have its plain tables. */
int cut_write(struct view *v, const Heapwire__Selection *given, const char *path, const struct query_sink *sink,
              struct heapwire_error *err);

#endif
