/* socket.h: platform.h's connection to the collector.
 *
 * The last events are sent after every other DLL's destructors, when Winsock may have shut down. A socket can still be
 * read and written as a file then, which takes overlapped calls. The same is done while a snapshot has stopped threads,
 * which may hold Winsock's locks. */
#ifndef HEAPWIRE_AGENT_WINDOWS_SENDER_SOCKET_H
#define HEAPWIRE_AGENT_WINDOWS_SENDER_SOCKET_H

#include <stdbool.h>

/* `handover` may be NULL, and `host` is empty for a file.
 * The sender's own thread calls `chores` whenever it looks for a command. */
struct handover;
void socket_prepare(const char *host, const struct handover *handover, void (*chores)(void));

bool socket_knows_address(void); /* Looking a name up can wait for new threads. */
bool socket_has_tried_to_connect(void);
unsigned socket_round_count(void); /* Rises after each round of the sender's, once all that it sent has been written. */

/* For an agent that records to a file, where it would connect and look for a command. */
void socket_note_tried(void);
void socket_pass_round(void);

/* Waits until no read or write is under way, which the end of the calling thread would cut short. */
void socket_settle(void);

void socket_close_abandoned(void); /* Closes a connection that was given up while the threads were stopped. */

#endif
