/* names.h: the names that the title gave its allocators. They outlast captures. Any thread may call these. */
#ifndef HEAPWIRE_AGENT_RECORD_NAMES_H
#define HEAPWIRE_AGENT_RECORD_NAMES_H

#include <stddef.h>
#include <stdint.h>

enum { NAMES_MAX_BYTES = 255 };

/* Copies the name, cut to NAMES_MAX_BYTES. */
void names_set(uint16_t allocator, const char *name);

/* Rises after each change. */
unsigned names_version(void);

/* Copies the name of the first allocator from *allocator on that has changed since that version, and moves *allocator
 * to it. Returns its length, or -1 if there is none. A name that changes meanwhile comes again at a later version. */
int names_next(uint32_t *allocator, unsigned since_version, char name[NAMES_MAX_BYTES]);

#endif
