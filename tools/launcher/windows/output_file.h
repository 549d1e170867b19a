/* output_file.h: the file of heapwire-run's --output, on Windows. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_WINDOWS_OUTPUT_FILE_H
#define HEAPWIRE_TOOLS_LAUNCHER_WINDOWS_OUTPUT_FILE_H

#include "proto/base/error.h"
#include "tools/launcher/outcome/outcome.h"

/* Fails unless the file can be made. Makes the path absolute. */
int output_file_prepare(const char **path, struct heapwire_error *err);

void output_file_conclude(struct outcome outcome); /* Says on stderr what there is, and what to do with it. */

#endif
