/* descendants.h: finds the title's descendants in /proc, without the allocator that opendir() would use. */
#ifndef HEAPWIRE_AGENT_LINUX_PROCESS_DESCENDANTS_H
#define HEAPWIRE_AGENT_LINUX_PROCESS_DESCENDANTS_H

void descendants_note_child(void); /* The title has started one that is not recorded. */
void descendants_watch(void);      /* For the sender's thread, every round. */

#endif
