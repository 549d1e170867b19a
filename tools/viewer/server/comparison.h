/* comparison.h: answers the page's questions about two sessions, which comparison.proto describes.
 *
 * Comparing reads every stack of both, so the last result is kept for the user to open its nodes.
 * Threads: any. They take turns. */
#ifndef HEAPWIRE_TOOLS_VIEWER_SERVER_COMPARISON_H
#define HEAPWIRE_TOOLS_VIEWER_SERVER_COMPARISON_H

#include <stddef.h>
#include <stdint.h>

#include "tools/viewer/server/upstream.h"

struct comparer;

struct comparer *comparer_open(const struct upstream *upstream); /* Borrows it. */
void comparer_close(struct comparer *c);

/* Returns a ComparisonAnswer behind its length, also for a failure. The caller frees it. */
uint8_t *comparer_answer(struct comparer *c, uv_os_sock_t browser_socket, const uint8_t *question,
                         size_t question_bytes, size_t *answer_bytes);

#endif
