/* unicode.h: what the OS knows of characters, whatever the user's locale is. Without its tables, a character has no
 * other case and takes one column. Threads: any. */
#ifndef HEAPWIRE_PROTO_OS_UNICODE_H
#define HEAPWIRE_PROTO_OS_UNICODE_H

#include <stdint.h>

#include "proto/base/error.h"

/* Changes a character to the one that stands for all of its letter cases. It fails only if memory ran out. */
int unicode_fold(uint32_t *character, struct heapwire_error *err);

/* On a terminal: 0, 1 or 2. */
unsigned unicode_columns(uint32_t character);

#endif
