/* outcome.h: what heapwire-run does with a recording once the title has ended or is let go, on every system. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_OUTCOME_OUTCOME_H
#define HEAPWIRE_TOOLS_LAUNCHER_OUTCOME_OUTCOME_H

#include <stdio.h>

#include "proto/wire/recording.h"

struct outcome {
    const char *path;
    bool has_others; /* Other processes may have files of their own. */
    uint64_t process_id;
    enum recording_exit exit;
    uint32_t exit_value;
};

enum { OUTCOME_TEXT_BYTES = 1000 };

/* Notes the process's end in the file, which is open to read or to update, or else NULL. It writes the line that tells
 * the user what to do next. Returns false if the file holds no capture. */
bool outcome_conclude(const struct outcome *outcome, FILE *file, uint64_t file_bytes, char text[OUTCOME_TEXT_BYTES]);

#endif
