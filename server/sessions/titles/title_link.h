/* title_link.h: the way back to an agent. Threads: any, and none of its functions waits. */
#ifndef HEAPWIRE_SERVER_SESSIONS_TITLES_TITLE_LINK_H
#define HEAPWIRE_SERVER_SESSIONS_TITLES_TITLE_LINK_H

#include "heapwire.pb-c.h"

struct title_link {
    void (*command)(void *context, const Heapwire__AgentCommand *command);
    void (*resume_input)(void *context); /* Its inbox has room again. */
    void (*expect_end)(void *context);   /* The process has ended, so silence need not be borne for long. */
    void *context;
    void (*end)(void *context); /* Closes the connection without an error, so that the agent tries again. */
};

#endif
