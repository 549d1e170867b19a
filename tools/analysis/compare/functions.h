/* functions.h: decides which frames of two sessions are the same function. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_COMPARE_FUNCTIONS_H
#define HEAPWIRE_TOOLS_ANALYSIS_COMPARE_FUNCTIONS_H

#include "tools/analysis/compare/compare.h"

/* The number of every frame that cannot be matched for lack of symbols. */
enum { FUNCTION_UNMATCHED = 1 };

/* Fills the comparison's `functions` and `modules`. Of its frames, the first before_count are from before. With
 * only one side there is nothing to match, and each line stays apart. */
int functions_number(const struct compare_request *request, struct comparison *c, size_t before_count,
                     struct heapwire_error *err);

/* Whether the module gave no names beyond those that it exports. */
bool functions_lack_names(const Heapwire__Module *module);

/* The module with this file name, or NULL if the session has none, or several builds of it. */
const Heapwire__Module *functions_find_module(const Heapwire__Session *session, const char *file_name);

#endif
