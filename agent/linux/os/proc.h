/* proc.h: reads /proc and /sys, with no allocator and no change to errno. */
#ifndef HEAPWIRE_AGENT_LINUX_OS_PROC_H
#define HEAPWIRE_AGENT_LINUX_OS_PROC_H

#include <stddef.h>
#include <stdint.h>

size_t proc_read_file(const char *path, char *text, size_t capacity); /* Terminates it, and returns its length. */
uint64_t proc_number(const char *text, const char *label); /* The number after the label, or 0 if there is none. */
unsigned proc_thread_count(void);                          /* 0 without /proc. */

#endif
