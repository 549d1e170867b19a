/* module.h: gives an SQLite connection the virtual tables of one session. docs/sql.md lists them. */
#ifndef HEAPWIRE_SERVER_SQL_TABLES_MODULE_H
#define HEAPWIRE_SERVER_SQL_TABLES_MODULE_H

#include <sqlite3.h>

#include "server/sql/tables/source.h"

/* Makes the tables in the schema "main" or "temp", and returns an SQLite result. The source must last until the
 * connection closes. `release` may be NULL. Otherwise it gets the source then, or earlier after a failure. */
int module_add_tables(sqlite3 *db, const char *schema, struct source *source, void (*release)(void *source));

#endif
