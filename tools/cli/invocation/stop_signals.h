/* stop_signals.h: lets a command that serves end in order on SIGINT, SIGTERM or SIGHUP. */
#ifndef HEAPWIRE_TOOLS_CLI_INVOCATION_STOP_SIGNALS_H
#define HEAPWIRE_TOOLS_CLI_INVOCATION_STOP_SIGNALS_H

#include "proto/base/error.h"

/* Blocks them in this thread, and so in those that it starts from now on. */
void stop_signals_hold(void);

/* Waits for one. Fails at once if stdout has failed, since nobody can then know where the command listens. */
int stop_signals_await(struct heapwire_error *err);

#endif
