/* pairing.h: tells the page which allocators of two sessions are the same, by the rules of `diff`.
 * Threads: any. */
#ifndef HEAPWIRE_TOOLS_VIEWER_SERVER_PAIRING_H
#define HEAPWIRE_TOOLS_VIEWER_SERVER_PAIRING_H

#include "comparison.pb-c.h"
#include "proto/base/arena.h"
#include "tools/analysis/session/source.h"

/* Sets answer->pairs, which then live in the arena. */
int pairing_answer(const struct source *before, const struct source *after, struct arena *arena,
                   Heapwire__ComparisonAnswer *answer, struct heapwire_error *err);

#endif
