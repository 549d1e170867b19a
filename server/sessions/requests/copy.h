/* copy.h: answers a CopyQuery with a file that stands alone, also of a session that is live or has pages in its log. */
#ifndef HEAPWIRE_SERVER_SESSIONS_REQUESTS_COPY_H
#define HEAPWIRE_SERVER_SESSIONS_REQUESTS_COPY_H

#include <stdint.h>

#include "proto/base/error.h"

/* A store_progress_fn whose context is a query_sink. */
int copy_report_progress(void *sink, uint64_t done, uint64_t total, struct heapwire_error *err);

#endif
