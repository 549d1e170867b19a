/* agent_token.h: keeps the agent token of a collector that has no other, in its store. A title under another account
 * can then come back to the next collector. Threads: calls wait on disk. */
#ifndef HEAPWIRE_SERVER_SESSIONS_DIRECTORY_AGENT_TOKEN_H
#define HEAPWIRE_SERVER_SESSIONS_DIRECTORY_AGENT_TOKEN_H

#include "proto/base/error.h"
#include "proto/wire/wire.h"

/* Leaves token as it is, unless this account has saved one. */
void agent_token_load(const char *store_dir, char token[WIRE_TOKEN_BYTES]);

int agent_token_save(const char *store_dir, const char *token, struct heapwire_error *err);

#endif
