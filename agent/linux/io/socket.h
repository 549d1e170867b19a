/* socket.h: keeps the descriptor of the connection out of the title's way.
 *
 * The sender's thread has a table of descriptors of its own. The title then cannot close or replace the socket, its
 * children do not inherit it, and the title's own descriptors are numbered as they are without the agent. Before Linux
 * 5.9 the table is shared, so the socket moves to a high number and is identified anew before each use.
 *
 * The sender's thread has to end for a while when the title needs to be single-threaded, or calls exec. Its table would
 * end with it, so it first transfers the socket to the title's table. */
#ifndef HEAPWIRE_AGENT_LINUX_IO_SOCKET_H
#define HEAPWIRE_AGENT_LINUX_IO_SOCKET_H

#include <stdbool.h>

/* For the sender's thread. */
void socket_isolate(void);  /* Gives it its own table, with only the socket in it. */
bool socket_transfer(void); /* Just before it ends. False if there is a connection that cannot be passed. */
void socket_close(void);
int socket_descriptor(void);   /* -1 if there is none. */
int socket_open(int family);   /* Returns 0 or an errno value. */
void socket_replace(int file); /* Takes over a recording's file, which is then kept as the socket would be. */

/* For the title's thread, before and after the sender's thread ends. The socket is then in the title's table. */
void socket_expect_transfer(void);
void socket_end_transfer(void);

bool socket_is_isolated(void);
void socket_forget(void); /* For a forked child. */

/* A socket stays in the network namespace that it was made in. Once the title has left that, the socket is the only way
 * to the collector, so it is connected again and not replaced. */
void socket_note_new_network(void);
bool socket_is_irreplaceable(void);

/* While the sender is paused: lets the socket outlast exec, or takes that back. */
void socket_leave_to_next_program(bool is_left);
void socket_inherit(void); /* Takes one that the program before has left, if any. */

/* While there is no sender. Takes over a socket that a launcher has made in its own network, unless it is negative. */
void socket_start_over(int given);

#endif
