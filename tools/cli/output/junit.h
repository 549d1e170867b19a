/* junit.h: writes what `check` found as JUnit XML: a test case per finding, with a failure if it is over and an error
 * if it cannot be judged. Write errors show in ferror(). */
#ifndef HEAPWIRE_TOOLS_CLI_OUTPUT_JUNIT_H
#define HEAPWIRE_TOOLS_CLI_OUTPUT_JUNIT_H

#include <stdio.h>

#include "tools/cli/output/verdict.h"

void junit_write(FILE *file, const struct verdict_report *r);

/* For a check that came to no verdict: one test case, with this error. */
void junit_write_error(FILE *file, const char *message);

#endif
