#include "proto/os/pages.h"

#include <stdint.h>
#include <stdlib.h>

#ifdef __linux__
#include <sys/mman.h>

static size_t huge_bytes(size_t size_bytes)
{
    return size_bytes < HUGE_PAGE_BYTES / 2 ? 0 : (size_bytes + HUGE_PAGE_BYTES - 1) & ~(size_t)(HUGE_PAGE_BYTES - 1);
}

void *pages_alloc(size_t size_bytes)
{
    size_t kept_bytes = huge_bytes(size_bytes);
    if (!kept_bytes) return calloc(1, size_bytes);
    char *mapped = mmap(NULL, kept_bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return NULL;
    size_t lead_bytes = (0 - (uintptr_t)mapped) & (HUGE_PAGE_BYTES - 1);
    if (lead_bytes) munmap(mapped, lead_bytes);
    munmap(mapped + lead_bytes + kept_bytes, HUGE_PAGE_BYTES - lead_bytes);
    madvise(mapped + lead_bytes, kept_bytes, MADV_HUGEPAGE);
    return mapped + lead_bytes;
}

void pages_free(void *pages, size_t size_bytes)
{
    if (!huge_bytes(size_bytes))
        free(pages);
    else if (pages)
        munmap(pages, huge_bytes(size_bytes));
}

#else

void *pages_alloc(size_t size_bytes)
{
    return calloc(1, size_bytes);
}

void pages_free(void *pages, size_t size_bytes)
{
    (void)size_bytes;
    free(pages);
}

#endif
