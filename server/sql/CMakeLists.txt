heapwire_library(USES LINKS PkgConfig::LIBUV)
add_library(heapwire_sql_extension MODULE event_tables.c module.c source.c stack_tables.c extension.c ${store_sqlite_callers})
