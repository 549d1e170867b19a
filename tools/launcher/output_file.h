/* output_file.h: the file of heapwire-run's --output, on Linux. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_OUTPUT_FILE_H
#define HEAPWIRE_TOOLS_LAUNCHER_OUTPUT_FILE_H

#include "proto/base/error.h"
#include "tools/launcher/outcome/outcome.h"

struct output_file {
    char path[RECORDING_PATH_BYTES];          /* Absolute, as the title sees it. */
    char own_path[RECORDING_PATH_BYTES + 32]; /* As this process does. */
};

/* Fails unless the file can be made. `process_id` is that of a title which runs already, or 0. */
int output_file_prepare(const char *given, uint64_t process_id, struct output_file *out, struct heapwire_error *err);

/* Says on stderr what there is, and what to do with it. It fills in the path of `outcome`. */
void output_file_conclude(const struct output_file *file, struct outcome outcome);

#endif
