/* error.h: how every part outside the agent reports a failure.
 *
 * Zero is success and a negative code is failure. The code that sees a failure writes one line with the facts, and only
 * the top level prints it.
 *
 * The thin file calls in proto/os (files.h, disk.h, symbol_file.h and title_files.h) return libuv's codes instead,
 * because their callers test the cause or word the message. Such a code must not be passed on as one of these. */
#ifndef HEAPWIRE_PROTO_BASE_ERROR_H
#define HEAPWIRE_PROTO_BASE_ERROR_H

#include <stdbool.h>

/* Each is -1 less its ErrorCode in heapwire.proto. */
enum {
    HEAPWIRE_EFAILED = -1,
    HEAPWIRE_EINVALID = -2,
    HEAPWIRE_ENOTFOUND = -3,
    HEAPWIRE_EUNSUPPORTED = -4,
    HEAPWIRE_EUNAUTHORIZED = -5,
    HEAPWIRE_ELIMIT = -6,
    HEAPWIRE_EPROTO = -7,
};

struct heapwire_error {
    int code;
    char message[1024];
};

/* Fills err. The arguments may point into err->message. */
#ifdef __GNUC__
__attribute__((format(printf, 3, 4)))
#endif
void error_format(struct heapwire_error *err, int code, const char *format, ...);

/* Fills err and yields code. A macro, so that compilers and analysers see that the result is a failure. */
#define error_set(err, code, ...) (error_format((err), (code), __VA_ARGS__), (code))

#define error_no_memory(err) error_set((err), HEAPWIRE_EFAILED, "out of memory")

/* For code that bears other failures as facts about a file. This one says nothing about the file. */
bool error_is_no_memory(const struct heapwire_error *err);

/* Passes a failure on, in a function that has nothing of its own to release. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        int try_rc = (call);                                                                                           \
        if (try_rc < 0) return try_rc;                                                                                 \
    } while (0)

#endif
