/* costly.h: SQLite cannot be interrupted inside a function, and a few can take minutes or hours on values within
 * the limits. This stands before those, so that a query pays for each call before it is made. */
#ifndef HEAPWIRE_SERVER_SQL_COSTLY_H
#define HEAPWIRE_SERVER_SQL_COSTLY_H

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

enum { COSTLY_FUNCTIONS = 10, COSTLY_MAX_ARGUMENTS = 127 };

/* Zeroed but for `spend` and its context, it is ready. */
struct costly {
    bool (*spend)(void *context, uint64_t step_count); /* Returns whether the query is to stop. */
    void *context;
    sqlite3 *original; /* Where the functions are still SQLite's own. */
    struct costly_function {
        struct costly *owner;
        sqlite3_stmt *calls[COSTLY_MAX_ARGUMENTS + 1]; /* By the number of arguments. */
    } functions[COSTLY_FUNCTIONS];
};

/* Returns an SQLite result. Call costly_close() also after a failure, and after closing db. */
int costly_guard(struct costly *c, sqlite3 *db);
void costly_close(struct costly *c);

#endif
