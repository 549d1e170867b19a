/* handover.h: what heapwire-run gives to the agent apart from the environment, which every child inherits and the C
 * runtime has copied before the agent starts. It lies in a section of memory that the variable names. */
#ifndef HEAPWIRE_AGENT_WINDOWS_HANDOVER_H
#define HEAPWIRE_AGENT_WINDOWS_HANDOVER_H

#include "agent/settings.h"
#include "agent/windows/address.h"

#define HANDOVER_VARIABLE "HEAPWIRE_HANDOVER"

struct handover {
    char collector[sizeof((struct settings *)0)->collector]; /* The rest is for this one alone. */
    char token[sizeof((struct settings *)0)->token];
    SOCKADDR_INET addresses[ADDRESS_MAX_COUNT]; /* Of its host, without a port. Those not in use are zeros. */
};

/* For the agent: NULL if there is none for that collector. It lasts, and so stays there for the title's children. */
const struct handover *handover_open(const char *collector);

#endif
