/* warnings.h: says in words why a comparison may show a change that is none, or hide one. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_COMPARE_WARNINGS_H
#define HEAPWIRE_TOOLS_ANALYSIS_COMPARE_WARNINGS_H

#include "tools/analysis/compare/pool_ids.h"

/* What begins a message about one side. It is empty where there is only one session. */
const char *caveats_label(const struct compare_request *request, enum compare_side side);

/* Warns that a side lacks names of the selection. */
int caveats_add_absent(const struct compare_request *request, struct comparison *c, enum compare_side side,
                       const char *names, struct heapwire_error *err);

/* Says so if a pool was paired by its id although one of its two names has another id on the other side, as when the
 * selection has only that id. Otherwise NULL. The caller frees it. */
char *caveats_of_renumbering(const struct source *const sources[COMPARE_SIDES], const struct compare_allocator *row);

/* Warns of the ids in a selection that could not be followed from one session to the other. */
int caveats_add_pool_ids(const struct compare_request *request, struct comparison *c, const struct pool_ids *ids,
                         struct heapwire_error *err);

/* Adds the other warnings to a comparison that has all else. */
int caveats_add(const struct compare_request *request, struct comparison *c, struct heapwire_error *err);

#endif
