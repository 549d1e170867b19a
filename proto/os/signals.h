/* signals.h: keeps signals away from the collector's threads, which libuv has no call for. */
#ifndef HEAPWIRE_PROTO_OS_SIGNALS_H
#define HEAPWIRE_PROTO_OS_SIGNALS_H

#include <uv.h>

/* As uv_thread_create(), but the thread and those that it starts take no signal other than their own faults. So a
 * closed socket or a file size limit is an error code to them, and not SIGPIPE or SIGXFSZ. */
int signals_create_deaf_thread(uv_thread_t *thread, uv_thread_cb run, void *argument);

#endif
