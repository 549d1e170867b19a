/* coprocess.h: a program that is asked and answers in lines, and that may crash or hang at any time. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_PE_COPROCESS_H
#define HEAPWIRE_SERVER_SYMBOLS_PE_COPROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Zeroed is not running. */
struct coprocess {
    pid_t pid;
    int socket;
    char *input; /* What it has said. The first taken_bytes have been handed out. */
    size_t input_bytes, taken_bytes, capacity;
    uint64_t deadline_ms;
    bool timed_out; /* Why the last call failed, if not because the program ended or made no sense. */
};

/* argv[0] is its path. Its stderr is dropped, and it has a process group of its own, so that Ctrl-C does not end it
 * while the collector finishes a session. Returns 0 or an errno value. */
int coprocess_start(struct coprocess *p, const char *const *argv);

/* Sends text, which may be empty, and allows timeout_ms for that and all of the answer. */
bool coprocess_ask(struct coprocess *p, const char *text, uint64_t timeout_ms);

/* The next line without its end, valid until the next call. NULL on failure. */
char *coprocess_line(struct coprocess *p);

void coprocess_stop(struct coprocess *p); /* Kills it, if it runs. */

#endif
