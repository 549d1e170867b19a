/* try.h: passes a failure on, in functions that have nothing of their own to release. */
#ifndef HEAPWIRE_SERVER_BASE_TRY_H
#define HEAPWIRE_SERVER_BASE_TRY_H

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        int try_rc = (call);                                                                                           \
        if (try_rc < 0) return try_rc;                                                                                 \
    } while (0)

#endif
