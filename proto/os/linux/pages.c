#include "proto/os/pages.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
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

void pages_discard(void *huge_page)
{
    madvise(huge_page, HUGE_PAGE_BYTES, MADV_DONTNEED);
}

void *pages_alloc_sparse(size_t size_bytes)
{
    void *pages = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void pages_free_sparse(void *pages, size_t size_bytes)
{
    munmap(pages, size_bytes);
}

void pages_trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
