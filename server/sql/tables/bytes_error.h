/* bytes_error.h: the SQL aggregate bytes_error(bytes_variance), which is the error of sum(stands_for_bytes). */
#ifndef HEAPWIRE_SERVER_SQL_TABLES_BYTES_ERROR_H
#define HEAPWIRE_SERVER_SQL_TABLES_BYTES_ERROR_H

#include <sqlite3.h>

#include "server/sql/tables/source.h"

/* Borrows the source for as long as the tables do. Returns SQLite's result. */
int bytes_error_register(sqlite3 *db, struct source *source);

#endif
