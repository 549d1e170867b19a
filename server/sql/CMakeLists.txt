set(table_sources event_tables.c module.c source.c stack_tables.c)

add_library(heapwire_sql STATIC ${table_sources} costly.c meter.c plain_tables.c sandbox.c sql.c)
target_link_libraries(heapwire_sql PUBLIC heapwire_query PkgConfig::LIBUV)

# The extension compiles each file that calls SQLite once more, and takes the rest from the collector's libraries.
# It stays loaded, since a connection keeps its module even if making the tables then fails.
add_library(heapwire_sql_extension MODULE ${table_sources} extension.c ${store_sqlite_callers})
target_compile_options(heapwire_sql_extension PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/extension.h)
target_link_libraries(heapwire_sql_extension PRIVATE heapwire_query)
target_link_options(heapwire_sql_extension PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/extension.map,--as-needed,-z,nodelete)
set_target_properties(heapwire_sql_extension PROPERTIES OUTPUT_NAME heapwire_sql PREFIX ""
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/extension.map)
set_target_properties(heapwire_query heapwire_schema heapwire_store
                      PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
