/* missing_names.h: narrows a selection to the tags and allocator names that a session has. A collector refuses any
 * other, but in a comparison a tag that is new or gone is a change like another. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_COMPARE_MISSING_NAMES_H
#define HEAPWIRE_TOOLS_ANALYSIS_COMPARE_MISSING_NAMES_H

#include "tools/analysis/session/source.h"

struct narrowed {
    Heapwire__Selection selection; /* If a list has lost all its names, this has an empty range. */
    char *lacking;                 /* The names that were taken out, for people. NULL if none was. */
};

/* Fails with HEAPWIRE_ENOTFOUND for a name that `other` lacks too. *out borrows from `given`. Release it with
 * missing_names_release(), also after a failure. */
int missing_names_remove(const struct source *own, const struct source *other, const Heapwire__Selection *given,
                         struct narrowed *out, struct heapwire_error *err);
void missing_names_release(struct narrowed *n); /* Accepts a zeroed one. */

#endif
