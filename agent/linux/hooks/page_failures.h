/* page_failures.h: finds out how far a failed mprotect, madvise or mmap got.
 *
 * Linux works through a range one mapping at a time, and undoes nothing when it meets one that it must refuse. So a
 * call that fails may still have changed the first part of its range, and that part has to be recorded.
 *
 * Each function returns the length of that part, or PAGE_FAILURES_UNKNOWN if the kernel could not be asked. None
 * changes errno or any page. Threads: any, also in a signal handler. */
#ifndef HEAPWIRE_AGENT_LINUX_HOOKS_PAGE_FAILURES_H
#define HEAPWIRE_AGENT_LINUX_HOOKS_PAGE_FAILURES_H

#include <stddef.h>
#include <stdint.h>

#define PAGE_FAILURES_UNKNOWN SIZE_MAX

size_t page_failures_protected_bytes(void *address, size_t size_bytes, int protection, int error);

/* 0 for advice that is no discard. The bytes may include holes. */
size_t page_failures_discarded_bytes(void *address, size_t size_bytes, int advice, int error);

/* For a call that was to replace these pages. It is all or none, and all also if nothing was mapped there before. */
size_t page_failures_unmapped_bytes(void *address, size_t size_bytes);

#endif
