/* signals.h: lets a command end in order when it is told to stop, and keeps other signals from ending it. */
#ifndef HEAPWIRE_PROTO_OS_SIGNALS_H
#define HEAPWIRE_PROTO_OS_SIGNALS_H

#include <uv.h>

#include "proto/base/error.h"

/* The stop signals are SIGINT, SIGTERM and, unless it is ignored, SIGHUP. The first call holds them back in this thread
 * and in those that it starts from then on. The second waits for one. */
void signals_hold_stop(void);
void signals_await_stop(void);

/* After these, a write to a pipe without a reader, or past the limit of a file's size, fails with an error code.
 * Programs that are started later inherit that. */
void signals_ignore_broken_pipe(void);
void signals_ignore_size_limit(void);

/* Starts a thread that takes no signal other than its own faults, as do those that it starts. So a closed socket or a
 * file size limit is an error code to them. An error holds only the cause. */
int signals_create_deaf_thread(uv_thread_t *thread, uv_thread_cb run, void *argument, struct heapwire_error *err);

#endif
