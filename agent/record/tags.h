/* tags.h: what each thread says that it allocates for. Tags outlast captures, and so does a thread's place among them.
 * Any thread may call these, even in a signal handler or a forked child. */
#ifndef HEAPWIRE_AGENT_RECORD_TAGS_H
#define HEAPWIRE_AGENT_RECORD_TAGS_H

#include "agent/stack/stack.h"

/* A push that passes a limit, or finds no memory, leaves the thread's tag as it is and still pairs with a pop. */
void tags_push(const char *name);
void tags_pop(void);

const char *tags_name(const struct stack_tag *tag);

#endif
