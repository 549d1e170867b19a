/* definitions.h: sends the modules, stacks, threads and names that a capture has not sent yet. For the sender. */
#ifndef HEAPWIRE_AGENT_SEND_DEFINITIONS_H
#define HEAPWIRE_AGENT_SEND_DEFINITIONS_H

/* Forgets what was sent, for a new capture. */
void definitions_restart(void);

/* Covers every event that has been encoded. */
void definitions_send(void);

#endif
