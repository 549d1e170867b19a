/* progress.h: one line that tells how far slow work has come, and is wiped afterwards. Only a terminal gets it. */
#ifndef HEAPWIRE_TOOLS_CLI_WRITE_PROGRESS_H
#define HEAPWIRE_TOOLS_CLI_WRITE_PROGRESS_H

#include "heapwire.pb-c.h"
#include "tools/cli/write/terminal.h"

struct progress {
    const struct terminal *terminal;
    uint64_t begun_ms, heard_ms, next_ms;
    bool shown;
};

struct progress progress_begin(const struct terminal *t);

/* Shows nothing until the work has taken long enough to wonder about. */
void progress_show(struct progress *p, const Heapwire__Progress *state);

struct progress_wait {
    uint64_t total_ms, silent_ms;
};

/* For when nothing is heard. */
struct progress_wait progress_idle(struct progress *p);

/* Wipes the line. More progress may follow. */
void progress_end(struct progress *p);

#endif
