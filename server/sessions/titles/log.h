/* log.h: hands the collector's log lines to its owner. Threads: any. */
#ifndef HEAPWIRE_SERVER_SESSIONS_TITLES_LOG_H
#define HEAPWIRE_SERVER_SESSIONS_TITLES_LOG_H

struct log {
    void (*write)(void *context, const char *line); /* May be NULL. */
    void *context;
};

/* The arguments may hold a peer's text: the line is made printable, and cut if it is very long. */
void log_line(const struct log *log, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
