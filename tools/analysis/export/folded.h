/* folded.h: writes folded stacks, as flame graph tools read them: "outer;inner VALUE" on a line each, in order.
 * Write errors show in ferror(). */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_EXPORT_FOLDED_H
#define HEAPWIRE_TOOLS_ANALYSIS_EXPORT_FOLDED_H

#include <stdio.h>

#include "tools/analysis/export/profile.h"

void folded_write(FILE *file, const struct profile *p);

#endif
