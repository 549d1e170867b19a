#include "tests/agent/stack/pages.h"

#include "agent/platform.h"

#include <sys/mman.h>

long pages_calls_left = -1;

void *platform_map(size_t size_bytes)
{
    if (pages_calls_left == 0) return NULL;
    if (pages_calls_left > 0) pages_calls_left--;
    void *pages = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}
