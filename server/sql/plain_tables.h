/* plain_tables.h: brings a session's plain tables into another database. A query then never runs on the file itself,
 * whose schema may be forged and whose rows may be changing. */
#ifndef HEAPWIRE_SERVER_SQL_PLAIN_TABLES_H
#define HEAPWIRE_SERVER_SQL_PLAIN_TABLES_H

#include <sqlite3.h>

#include "server/query/engine/context.h"

/* Gives an empty database this version's schema, and fills the tables that the SQL names, itself or through a view. */
int plain_tables_load(sqlite3 *db, struct query *q, const char *sql);

#endif
