/* pprof.h: writes a heap profile for pprof.
 * Write errors show in ferror(). */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_EXPORT_PPROF_H
#define HEAPWIRE_TOOLS_ANALYSIS_EXPORT_PPROF_H

#include <stdio.h>

#include "tools/analysis/export/profile.h"

void pprof_write(FILE *file, const struct profile *p);

#endif
