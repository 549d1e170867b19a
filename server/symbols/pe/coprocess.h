/* coprocess.h: a program of LLVM's that is asked and answers in lines, and that may crash or hang at any time. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_PE_COPROCESS_H
#define HEAPWIRE_SERVER_SYMBOLS_PE_COPROCESS_H

#include "proto/base/array.h"
#include "proto/os/stream.h"

/* Zeroed is not running. */
struct coprocess {
    struct stream stream;
    ARRAY(char) input; /* What it has said. The first taken_bytes have been handed out. */
    size_t taken_bytes;
    bool timed_out; /* Why the last call failed, if not because the program ended or made no sense. */
};

/* argv[0] is its path. Ctrl-C does not end it, since the collector then still has to finish its sessions. */
int coprocess_start(struct coprocess *p, const char *const *argv, struct heapwire_error *err);

/* Sends text, which may be empty, and allows timeout_ms for that and all of the answer. */
bool coprocess_ask(struct coprocess *p, const char *text, uint64_t timeout_ms);

/* The next line without its end, valid until the next call. NULL on failure. */
char *coprocess_line(struct coprocess *p);

void coprocess_stop(struct coprocess *p); /* Kills it, if it runs. */

#endif
