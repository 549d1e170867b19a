add_custom_command(
  OUTPUT schema_sql.c schema_sql.h
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT_DIR=${CMAKE_CURRENT_BINARY_DIR}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake session.sql statements.sql)

add_library(heapwire_schema STATIC schema_sql.c)
target_include_directories(heapwire_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(heapwire_schema PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
