pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.31)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

# The files that call SQLite, which the SQL extension compiles once more.
set(sqlite_callers backup.c cursor.c open.c store.c syncer.c)
list(TRANSFORM sqlite_callers PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(store_sqlite_callers ${sqlite_callers} PARENT_SCOPE)

heapwire_library(
  USES proto/base proto/estimate proto/os proto/wire
  LINKS heapwire_schema PkgConfig::SQLITE PkgConfig::ZSTD PkgConfig::ZLIB)
