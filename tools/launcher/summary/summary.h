/* summary.h: has heapwire-run wait until its collector has stored a session, and says on stderr what that holds.
 * The collector confirms an agent's goodbye as it arrives, which may be before the last events can be queried. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_SUMMARY_SUMMARY_H
#define HEAPWIRE_TOOLS_LAUNCHER_SUMMARY_SUMMARY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"

/* A new connection to the collector. The first two are as in struct tls_stream, and are given the link itself. */
struct summary_link {
    int (*send)(void *link, const void *bytes, size_t size_bytes, struct heapwire_error *err);
    int (*receive_some)(void *link, void *out, size_t room_bytes, size_t *count, struct heapwire_error *err);
    bool (*random)(void *out, size_t size_bytes); /* Bytes that are fit for a key. */
};

/* The token may be NULL. */
int summary_print(struct summary_link *link, const char *token_text, uint64_t session_id, struct heapwire_error *err);

#endif
