/* labels.h: chooses sessions by their labels. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_SESSION_LABELS_H
#define HEAPWIRE_TOOLS_ANALYSIS_SESSION_LABELS_H

#include <stdbool.h>

#include "heapwire.pb-c.h"

/* Whether it has them all. Each is KEY=VALUE, or a KEY that matches any value. */
bool labels_match(const Heapwire__Session *s, char *const *wanted, size_t count);

#endif
