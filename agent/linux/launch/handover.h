/* handover.h: how a launcher's token gets to the processes that record, and to no program's own code.
 *
 * The launcher sets HEAPWIRE_HANDOVER to PATH:TOKEN if the program will load the agent, and otherwise to PATH. The
 * agent cuts the token off before main(), so no shell ever copies it, and adds it again for a program that it sees
 * being started and that will do the same. PATH is /proc/PID/fd/N, a file in the launcher's memory that holds the
 * token. It serves where no agent saw the start, as behind a static wrapper. Only a process that may look into the
 * launcher anyway can open it. */
#ifndef HEAPWIRE_AGENT_LINUX_HANDOVER_H
#define HEAPWIRE_AGENT_LINUX_HANDOVER_H

#include <stdbool.h>

#include "proto/wire/wire.h"

#define HANDOVER_VARIABLE "HEAPWIRE_HANDOVER"
#define HANDOVER_FILE_NAME "heapwire-token"

/* Takes the token out of the process's own environment, which may be NULL. */
void handover_take(const char *const *environment);

/* Copies the token, or leaves `token` as it is if there is none to be had. */
void handover_read_token(char token[WIRE_MAX_NAME_BYTES + 1]);

/* NAME=VALUE for a new program's environment. NULL if this process was handed nothing. */
const char *handover_variable(bool with_token);

/* The token is in `environ` from a call with 1 to a call with -1, for what the C library starts past the hooks. */
void handover_expose(int change);

#endif
