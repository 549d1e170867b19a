/* token.h: the agent's end of launch/handover.h, by which it gets the launcher's token and passes it on. */
#ifndef HEAPWIRE_AGENT_LINUX_OS_TOKEN_H
#define HEAPWIRE_AGENT_LINUX_OS_TOKEN_H

#include <stdbool.h>

#include "proto/wire/wire.h"

/* Takes the token out of the process's own environment, which may be NULL. */
void token_take(const char *const *environment);

/* Copies the token, or leaves `token` as it is if there is none to be had. */
void token_read(char token[WIRE_MAX_NAME_BYTES + 1]);

/* NAME=VALUE for a new program's environment. NULL if this process was handed nothing. */
const char *token_variable(bool with_token);

/* The token is in `environ` from a call with 1 to a call with -1, for what the C library starts past the hooks. */
void token_expose(int change);

#endif
