/* environment.h: keeps the agent and its settings in the environment of programs that are to be recorded, even if the
 * program that starts them has cleared it or overwritten LD_PRELOAD. It uses no allocator, so it works after vfork().
 */
#ifndef HEAPWIRE_AGENT_LINUX_ENVIRONMENT_H
#define HEAPWIRE_AGENT_LINUX_ENVIRONMENT_H

#include <stddef.h>

/* Remembers the HEAPWIRE_* variables, and whether the library at that path was preloaded. */
void environment_save(const char *const *environment, const char *own_path);

/* The space that environment_restore() needs, in pointers. */
size_t environment_space(char *const *environment);

/* Returns the environment with what it lacks, built in `space`. One that belongs to another run is returned as is. */
char *const *environment_restore(char *const *environment, char **space);

#endif
