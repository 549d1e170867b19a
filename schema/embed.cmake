# Turns the SQL files into C. Run as: cmake -DSOURCE_DIR=... -DOUTPUT_DIR=... -P embed.cmake

function(c_string text result)
  string(HEX "${text}" hex)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  set(${result} "\"${escaped}\"" PARENT_SCOPE)
endfunction()

file(READ ${SOURCE_DIR}/session.sql schema)
c_string("${schema}" schema_literal)
string(REGEX MATCH "application_id = ([0-9]+)" _ "${schema}")
set(application_id ${CMAKE_MATCH_1})
string(REGEX MATCH "user_version = ([0-9]+)" _ "${schema}")
set(version ${CMAKE_MATCH_1})

# A statement runs up to its semicolon.
file(READ ${SOURCE_DIR}/statements.sql text)
string(REGEX MATCHALL "-- name: [A-Z_]+\n[^;]+" statements "${text}")
foreach(statement IN LISTS statements)
  string(REGEX MATCH "^-- name: ([A-Z_]+)\n(.*)$" _ "${statement}")
  c_string("${CMAKE_MATCH_2}" literal)
  string(APPEND names "    STMT_${CMAKE_MATCH_1},\n")
  string(APPEND literals "    ${literal},\n")
endforeach()

file(WRITE ${OUTPUT_DIR}/schema_sql.h
  "#pragma once\n"
  "enum { SCHEMA_APPLICATION_ID = ${application_id}, SCHEMA_VERSION = ${version} };\n"
  "enum statement {\n${names}    STMT_COUNT\n};\n"
  "extern const char schema_session_sql[];\n"
  "extern const char *const schema_statements[STMT_COUNT];\n")
file(WRITE ${OUTPUT_DIR}/schema_sql.c
  "#include \"schema_sql.h\"\n"
  "const char schema_session_sql[] = ${schema_literal};\n"
  "const char *const schema_statements[STMT_COUNT] = {\n${literals}};\n")
