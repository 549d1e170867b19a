/* lasting.h: hands out small pieces of memory that are never given back. Any thread, without a lock. */
#ifndef HEAPWIRE_AGENT_RECORD_LASTING_H
#define HEAPWIRE_AGENT_RECORD_LASTING_H

#include "agent/platform.h"

/* It starts as zeros. */
struct lasting {
    _Atomic(struct lasting_page *) newest;
};

/* Zeroed bytes, or NULL. If all sizes are multiples of a power of two up to 64, the pieces are aligned to that. */
void *lasting_take(struct lasting *lasting, size_t size_bytes);

#endif
