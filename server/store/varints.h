/* varints.h: decodes a column of varints at once, with AVX2 where the processor has it. Threads: any. */
#ifndef HEAPWIRE_SERVER_STORE_VARINTS_H
#define HEAPWIRE_SERVER_STORE_VARINTS_H

#include <stddef.h>

#include "proto/wire/varint.h"

/* Does what `count` calls of varint_get() would, and returns the cursor. VARINT_MAX_BYTES must be readable for each
 * value. The caller checks that it has not passed the column's end. */
const uint8_t *varints_get(const uint8_t *in, uint64_t *out, size_t count);

#endif
