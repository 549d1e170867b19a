/* An allocator whose realloc to 7352 bytes lets go of the old block, and only returns after LINGER_MS. */
#include "tests/agent/titles/title.h"

void *__libc_malloc(size_t size_bytes);
void *__libc_realloc(void *old, size_t size_bytes);
void __libc_free(void *block);

void *realloc(void *old, size_t size_bytes)
{
    const char *linger_ms = getenv("LINGER_MS");
    if (size_bytes != 7352 || !linger_ms) return __libc_realloc(old, size_bytes);
    void *block = __libc_malloc(size_bytes);
    __libc_free(old);
    *(volatile int *)((char *)old + 64) = 1; /* Tells the title, which is watching. */
    usleep(1000 * (useconds_t)atoi(linger_ms));
    return block;
}
