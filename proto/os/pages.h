/* pages.h: zeroed memory for a table that is read at random. A large one gets huge pages where the OS has them, since
 * otherwise nearly every look-up misses the TLB. */
#ifndef HEAPWIRE_PROTO_OS_PAGES_H
#define HEAPWIRE_PROTO_OS_PAGES_H

#include <stddef.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

void *pages_alloc(size_t size_bytes);            /* NULL if memory ran out. */
void pages_free(void *pages, size_t size_bytes); /* Accepts NULL. */

#endif
