/* stream.h: a blocking connection with a time limit, to a collector or to a helper program.
 *
 * It raises no SIGPIPE, and other child processes do not inherit it. libuv's streams cannot promise the first, and its
 * processes would take over SIGCHLD from the launcher. An error holds only the cause, such as "Connection refused".
 * Threads: one at a time per stream. */
#ifndef HEAPWIRE_PROTO_OS_STREAM_H
#define HEAPWIRE_PROTO_OS_STREAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"

/* Zeroed is closed. The caller may set the last three at any time. */
struct stream {
    bool is_open;
    intptr_t handle, program; /* The port's. */
    uint64_t deadline_ms;     /* Of clock_now_ms(). Waits fail from then on, unless it is 0. */
    /* Called every 50 ms or so during a wait. A failure ends the wait with that error. May be NULL. */
    int (*on_idle)(void *context, struct heapwire_error *err);
    void *idle_context;
};

/* By TCP. It breaks once the other machine has been gone for half a minute. */
int stream_connect(struct stream *s, const char *host, uint16_t port, struct heapwire_error *err);

bool stream_is_on_loopback(const struct stream *s); /* By the address that it has connected to. */

/* To the stdin and stdout of a new process, whose path is argv[0]. Its stderr is dropped, it leaves no core dump, and
 * Ctrl-C does not reach it. Its environment is `setting`, as NAME=VALUE, and only what it takes to run. */
int stream_start_program(struct stream *s, const char *const *argv, const char *setting, struct heapwire_error *err);

/* Both move all the bytes or fail. */
int stream_write(struct stream *s, const void *bytes, size_t size_bytes, struct heapwire_error *err);
int stream_read(struct stream *s, void *bytes, size_t size_bytes, struct heapwire_error *err);

/* Reads at least one byte, and adds how many to *count. */
int stream_read_some(struct stream *s, void *bytes, size_t room_bytes, size_t *count, struct heapwire_error *err);

void stream_close(struct stream *s); /* Kills its program, and what that has started. Accepts a closed one. */

#endif
