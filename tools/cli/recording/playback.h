/* playback.h: plays the agent of a recording to a collector, which makes a session of each program in it. */
#ifndef HEAPWIRE_TOOLS_CLI_RECORDING_PLAYBACK_H
#define HEAPWIRE_TOOLS_CLI_RECORDING_PLAYBACK_H

#include "proto/client/client.h"
#include "proto/recording/reader.h"

struct playback {
    /* The caller fills in these, and zeroes the rest. */
    struct recording_reader *reader;
    struct client_options peer; /* Its on_idle is also called between messages. */
    const char *name, *keep;    /* NULL to leave them as they were recorded. */
    const char *labels;         /* A line each. They are added to those that were recorded. */
    const char *run_id;

    ARRAY(uint64_t) session_ids; /* The last may be live still, also after a failure. */
    uint64_t process_id;
    bool has_lost_collector; /* That was the failure. The last session tells why. */

    struct client *client;
    struct bytes goodbye;
};

int playback_run(struct playback *p, struct heapwire_error *err);
void playback_free(struct playback *p);

#endif
