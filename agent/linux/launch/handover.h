/* handover.h: how a launcher's token gets to the processes that record, and to no program's own code.
 *
 * The launcher sets HEAPWIRE_HANDOVER to PATH:TOKEN if the program will load the agent, and otherwise to PATH. The
 * agent cuts the token off before main(), so no shell ever copies it, and adds it again for a program that it sees
 * being started and that will do the same. PATH is /proc/PID/fd/N, a file in the launcher's memory that holds the
 * token. It serves where no agent saw the start, as behind a static wrapper. Only a process that may look into the
 * launcher anyway can open it. */
#ifndef HEAPWIRE_AGENT_LINUX_LAUNCH_HANDOVER_H
#define HEAPWIRE_AGENT_LINUX_LAUNCH_HANDOVER_H

#define HANDOVER_VARIABLE "HEAPWIRE_HANDOVER"
#define HANDOVER_FILE_NAME "heapwire-token"

#endif
