/* keep.h: reads the value of --keep, which says how much of a session's newest part keeps its detail. */
#ifndef HEAPWIRE_PROTO_BASE_KEEP_H
#define HEAPWIRE_PROTO_BASE_KEEP_H

#include <stdint.h>

#include "proto/base/error.h"

/* At most one is not 0. With neither, all detail is kept. */
struct keep {
    uint64_t duration_ns, size_bytes;
};

/* `what` names the option or variable, and begins the message of a failure, which is HEAPWIRE_EINVALID. */
int keep_parse(const char *what, const char *text, struct keep *out, struct heapwire_error *err);

#endif
