/* leak_roots.h: keeps LeakSanitizer from reporting the blocks that the C library allocates for the agent's threads.
 *
 * Only those threads lead to them, and the runtime does not know the threads. So their addresses are kept here, among
 * the variables that it scans. GCC's static runtimes export no call that would do. Any thread may call these. */
#ifndef HEAPWIRE_AGENT_LINUX_INTERPOSE_LEAK_ROOTS_H
#define HEAPWIRE_AGENT_LINUX_INTERPOSE_LEAK_ROOTS_H

void leak_roots_add(const volatile void *block);
void leak_roots_remove(const volatile void *block); /* Or the next block at that address could not be reported. */

#endif
