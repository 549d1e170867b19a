/* preload.h: puts the agent into the value of LD_PRELOAD, in a form that does a program no harm, or takes it out.
 * The launchers use it too. It uses no allocator, so it works after vfork().
 *
 * A program that cannot load the agent may still start one that can. It gets the agent's path by way of
 * lib/heapwire/$PLATFORM/. glibc's loader puts the processor's name there, and finds a link to the agent, or for i386
 * an empty library. musl's loader finds nothing, and says nothing. */
#ifndef HEAPWIRE_AGENT_LINUX_LAUNCH_PRELOAD_H
#define HEAPWIRE_AGENT_LINUX_LAUNCH_PRELOAD_H

#include <stddef.h>

#include "agent/linux/launch/program.h"

enum preload_form { PRELOAD_NONE, PRELOAD_DIRECT, PRELOAD_BY_PLATFORM };

/* In these calls `agent` is the agent's direct path, and `list` is a value of LD_PRELOAD, or NULL. */

enum preload_form preload_choose(const char *agent, enum program_kind kind);

/* Whether the list has a library of the agent's file name. */
bool preload_lists(const char *list, const char *agent);

/* Gives the direct path of an agent that the loader calls `loaded`, having found it in the list. */
void preload_direct_path(const char *list, const char *loaded, char agent[PATH_MAX]);

/* Writes the list with the agent in that form: in the place that it had, or else first. */
size_t preload_space_bytes(const char *list, const char *agent);
void preload_write(char *out, const char *list, const char *agent, enum preload_form form);

#endif
