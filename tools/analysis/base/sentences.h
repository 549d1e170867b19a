/* sentences.h: a list of warnings or reasons, none of which is said twice. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_BASE_SENTENCES_H
#define HEAPWIRE_TOOLS_ANALYSIS_BASE_SENTENCES_H

#include <stddef.h>

/* Starts zeroed. */
struct sentences {
    char **items;
    size_t count, capacity;
};

void sentences_add(struct sentences *list, const char *format, ...) __attribute__((format(printf, 2, 3)));
void sentences_release(struct sentences *list);

#endif
