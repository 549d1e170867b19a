/* connection.h: platform.h's connection to the collector. socket.h says whose descriptor it is.
 * Threads: call these before there is a sender. */
#ifndef HEAPWIRE_AGENT_LINUX_IO_CONNECTION_H
#define HEAPWIRE_AGENT_LINUX_IO_CONNECTION_H

#include "agent/base/settings.h"

void connection_note_home_network(const char *name);      /* The launcher's namespace, as /proc names it, or NULL. */
void connection_inherit(const struct settings *settings); /* With NULL, closes what the program before left. */
void connection_start_over(int socket); /* For other settings. Takes the socket over, unless it is negative. */
void connection_look_up_once(const struct settings *settings); /* Now, so that the sender never allocates. */

/* For the sender as it pauses in an outage. The title may be about to leave the network, which a socket does not. */
void connection_keep_way_back(void);

#endif
