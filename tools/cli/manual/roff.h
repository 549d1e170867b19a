/* roff.h: writes the man page to stdout, up to the sections that fixed.roff has. */
#ifndef HEAPWIRE_TOOLS_CLI_MANUAL_ROFF_H
#define HEAPWIRE_TOOLS_CLI_MANUAL_ROFF_H

#include "tools/cli/manual/outline.h"

void roff_write(const struct outline *outline);

#endif
