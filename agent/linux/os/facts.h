/* facts.h: what the agent knows of its process: its program, arguments, environment and size. */
#ifndef HEAPWIRE_AGENT_LINUX_OS_FACTS_H
#define HEAPWIRE_AGENT_LINUX_OS_FACTS_H

#include <stdbool.h>

void facts_read(void);              /* At the start, and in a forked child that records. */
void facts_note_other_malloc(void); /* The hooks stand in front of another allocator than the C library's. */

const char *facts_program_name(void);
bool facts_program_is(const char *name);

const char **facts_first_environment(void); /* The list that the kernel made. */
const char *const *facts_environment(void); /* The one to take settings from, or NULL. */

#endif
