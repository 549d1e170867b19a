heapwire_library(MODULE USES server/sql/tables)

# heapwire_sql.so compiles each file that calls SQLite once more, and takes the rest from the collector's libraries.
# It stays loaded, since a connection keeps its module even if making the tables then fails.
get_target_property(table_sources server_sql_tables SOURCES)
target_sources(server_sql_extension PRIVATE ${table_sources} ${store_sqlite_callers})
target_compile_options(server_sql_extension PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/extension.h)
target_link_options(server_sql_extension PRIVATE
  LINKER:--as-needed,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/extension.map,-z,nodelete)
set_target_properties(server_sql_extension PROPERTIES OUTPUT_NAME heapwire_sql PREFIX ""
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/extension.map)
