/* csv.h: writes CSV as in RFC 4180, in which no text from a title can act as a formula or leave its cell.
 * Write errors show in ferror(). */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_EXPORT_CSV_H
#define HEAPWIRE_TOOLS_ANALYSIS_EXPORT_CSV_H

#include <stdio.h>

#include "tools/analysis/export/profile.h"

void csv_write_stacks(FILE *file, const struct profile *p);

/* A row per allocation, each of which comes with its stack. */
void csv_write_allocation_headings(FILE *file, const struct profile *p);
void csv_write_allocation(FILE *file, const struct profile *p, const Heapwire__Allocation *a);

#endif
