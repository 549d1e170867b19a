/* exit_status.h: how the command ends, besides with 0. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_BASE_EXIT_STATUS_H
#define HEAPWIRE_TOOLS_ANALYSIS_BASE_EXIT_STATUS_H

enum { EXIT_OVER_BUDGET = 1, EXIT_USAGE = 2, EXIT_FAILED = 3 };

#endif
