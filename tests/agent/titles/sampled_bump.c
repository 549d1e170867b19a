/* An allocator that a signal handler may call, and that needs no memory from the OS. It never uses an address again,
 * and it refuses one size. */
#include <errno.h>
#include <stdatomic.h>

#include "tests/agent/titles/title.h"

enum { HEADER_BYTES = 16, REFUSED_BYTES = 4999 };

static _Alignas(HEADER_BYTES) char pool[1 << 30];
static atomic_size_t used_bytes;

KEEP_FRAME void *malloc(size_t size_bytes)
{
    size_t whole_bytes = (size_bytes / HEADER_BYTES + 2) * HEADER_BYTES;
    size_t offset = size_bytes == REFUSED_BYTES ? sizeof pool : atomic_fetch_add(&used_bytes, whole_bytes);
    if (offset + whole_bytes <= sizeof pool) return pool + offset + HEADER_BYTES;
    errno = ENOMEM;
    return NULL;
}

KEEP_FRAME void free(void *block)
{
    static atomic_size_t free_count;
    if (block) free_count++;
}

KEEP_FRAME void *calloc(size_t count, size_t each_bytes)
{
    return keep(malloc(count * each_bytes));
}

/* What lies after the old block can be read. */
KEEP_FRAME void *realloc(void *old, size_t size_bytes)
{
    void *block = malloc(size_bytes);
    if (block && old) memmove(block, old, size_bytes);
    return block;
}
