/* output.h: file/port.h's file. Its descriptor takes the socket's place in socket.h, out of the title's way. */
#ifndef HEAPWIRE_AGENT_LINUX_IO_OUTPUT_H
#define HEAPWIRE_AGENT_LINUX_IO_OUTPUT_H

#include "agent/base/settings.h"

/* Call it with any new settings, before the title can change its folder. */
void output_prepare(struct settings *settings);

bool output_is_wanted(void); /* The agent needs the system calls for a file, and not those for a socket. */

#endif
