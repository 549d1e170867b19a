/* budget_file.h: reads an INI budget file. Nothing in it is ignored: what cannot be understood, or would have no
 * effect, is HEAPWIRE_EINVALID with its line. docs/ci.md describes the file. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_GATE_BUDGET_FILE_H
#define HEAPWIRE_TOOLS_ANALYSIS_GATE_BUDGET_FILE_H

#include "tools/analysis/gate/budget.h"

/* Adds its limits and suppressions. `given` is the command line's selection, for what a section leaves out. */
int budget_file_read(struct budget *budget, const char *path, const Heapwire__Selection *given,
                     struct heapwire_error *err);

#endif
