/* os.h: what stack capture needs from the OS. None of it allocates, changes errno or can be cancelled. */
#ifndef HEAPWIRE_AGENT_STACK_OS_H
#define HEAPWIRE_AGENT_STACK_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void *os_map(size_t size_bytes); /* Zeroed pages, or NULL. */

/* Gives the pages' memory back. They stay readable, and may read as zero from now on. */
void os_discard(void *pages, size_t size_bytes);

bool os_is_readable(uintptr_t address); /* Whether the 8 bytes there can be read without a fault. */
void os_sleep_briefly(void);
uintptr_t os_thread(void); /* Tells running threads apart. Not 0. */
long os_process(void);

/* As os_map(), for memory that will all be used, at random. It is in huge pages where its size and the OS allow. */
enum { OS_HUGE_PAGE_BYTES = 2 << 20 };
void *os_map_table(size_t size_bytes);

#endif
