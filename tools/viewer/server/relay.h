/* relay.h: takes one question of the page to the collector, and hands the answer back as it arrives.
 *
 * The question is a Request. The answer is its Response pages, framed as heapwire.proto says, and any failure is the
 * error of the last one. Threads: one at a time per relay. */
#ifndef HEAPWIRE_TOOLS_VIEWER_SERVER_RELAY_H
#define HEAPWIRE_TOOLS_VIEWER_SERVER_RELAY_H

#include <stddef.h>
#include <stdint.h>

#include "tools/viewer/server/upstream.h"

struct relay;

struct relay *relay_open(const struct upstream *upstream, uv_os_sock_t browser_socket, const uint8_t *question,
                         size_t question_bytes);

/* Waits for the next bytes of the answer. Returns 0 at its end. */
size_t relay_read(struct relay *r, void *buffer, size_t capacity);

void relay_close(struct relay *r);

#endif
