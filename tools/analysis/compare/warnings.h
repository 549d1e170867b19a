/* warnings.h: says in words why a comparison may show a change that is none, or hide one. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_COMPARE_WARNINGS_H
#define HEAPWIRE_TOOLS_ANALYSIS_COMPARE_WARNINGS_H

#include "tools/analysis/compare/pool_ids.h"

/* What begins a message about one side. It is empty where there is only one session. */
const char *warnings_label(const struct compare_request *request, enum compare_side side);

/* Warns that a side lacks names of the selection. */
void warnings_add_missing_names(const struct compare_request *request, struct comparison *c, enum compare_side side,
                                const char *names);

/* Says so if a pool was paired by its id although one of its two names has another id on the other side, as when the
 * selection has only that id. Otherwise NULL. The caller frees it. */
char *warnings_of_renumbering(const struct source *const sources[COMPARE_SIDES], const struct compare_allocator *row);

/* Warns of the ids in a selection that could not be followed from one session to the other. */
void warnings_add_pool_ids(const struct compare_request *request, struct comparison *c, const struct pool_ids *ids);

/* Adds the other warnings to a comparison that has all else. */
void warnings_add(const struct compare_request *request, struct comparison *c);

#endif
