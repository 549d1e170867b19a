/* environment.h: makes the environment of a program that this process starts. One that may be recorded, or lead to one
 * that is, gets the agent and its settings, even if this process has cleared them or overwritten LD_PRELOAD. Any other
 * gets neither the agent nor the launcher's token. It uses no allocator, so it works after vfork(). */
#ifndef HEAPWIRE_AGENT_LINUX_HOOKS_ENVIRONMENT_H
#define HEAPWIRE_AGENT_LINUX_HOOKS_ENVIRONMENT_H

#include <stddef.h>

#include "agent/linux/launch/preload.h"

/* Remembers the HEAPWIRE_* variables, and whether the library at that path was preloaded. */
void environment_save(const char *const *environment, const char *own_path);

/* The preloaded agent's path if that can no longer be read, as after a chroot or a change of user. Otherwise NULL. */
const char *environment_unreadable_agent(void);

/* True if nothing was saved, or if a launcher other than this process's has made it. */
bool environment_is_left_alone(char *const *environment);

/* Whether it has the agent, and settings by which this process's code means the program to record. */
bool environment_asks_to_record(char *const *environment);

/* Whether a program of this kind, started with it as it is, would load the agent. */
bool environment_loads_agent(char *const *environment, enum program_kind kind);

/* Takes the agent out of LD_PRELOAD where that stands, if it would harm a program of this kind. */
void environment_make_harmless(char *const *environment, enum program_kind kind);

/* The space that the calls below need, in pointers. They return the new environment, which they build there. */
size_t environment_space(char *const *environment);

/* With `restores`, it also gets the settings that it lacks. */
char *const *environment_with_agent(char *const *environment, enum program_kind kind, bool restores, char **space);
char *const *environment_without_agent(char *const *environment, char **space);

#endif
