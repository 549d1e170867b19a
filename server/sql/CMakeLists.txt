add_subdirectory(tables)
add_subdirectory(extension)
heapwire_library(
  USES proto/base proto/os server/query/engine server/query/view server/sql/tables server/store
  LINKS PkgConfig::LIBUV)
