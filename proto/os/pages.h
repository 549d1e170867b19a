/* pages.h: memory in the amounts where malloc() is not good enough. It is zeroed, or NULL if memory ran out. */
#ifndef HEAPWIRE_PROTO_OS_PAGES_H
#define HEAPWIRE_PROTO_OS_PAGES_H

#include <stddef.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* For a table that is read at random. A large one gets huge pages where the OS has them, since otherwise nearly every
 * look-up misses the TLB. */
void *pages_alloc(size_t size_bytes);
void pages_free(void *pages, size_t size_bytes); /* Accepts NULL. */

/* Gives back the memory of one huge page of such a table, which will not be used again before pages_free(). */
void pages_discard(void *huge_page);

/* For a large range of which little will be touched. Only that part takes memory. */
void *pages_alloc_sparse(size_t size_bytes);
void pages_free_sparse(void *pages, size_t size_bytes);

/* Gives freed memory back. Each of glibc's arenas would otherwise stay as large as the largest session that used it. */
void pages_trim_heap(void);

#endif
