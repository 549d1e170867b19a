/* choice.h: what a capture is to record and be called, as the settings or a start command have it.
 * For the sender's thread, once there is one. */
#ifndef HEAPWIRE_AGENT_SEND_CHOICE_H
#define HEAPWIRE_AGENT_SEND_CHOICE_H

#include "agent/base/settings.h"
#include "heapwire.pb-c.h"

extern struct choice {
    char name[WIRE_MAX_NAME_BYTES + 1];
    char hooks[HOOK_SPEC_LIST_BYTES];
    char scan_pools[WIRE_MAX_NAME_BYTES + 1];
    char keep[sizeof((struct settings *)0)->keep];
    uint64_t sample_bytes;
    bool are_hooks_commanded, takes_exit_snapshot;
} choice;

/* What `start` leaves empty is as the settings have it. */
void choice_make(const struct settings *settings, const Heapwire__StartCapture *start);

/* The result lasts until the next call. */
Heapwire__CaptureBegin *choice_describe(const struct settings *settings);

#endif
