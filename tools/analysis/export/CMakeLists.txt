# The formats of other tools.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

add_custom_command(
  OUTPUT pprof.pb-c.c pprof.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} -I ${CMAKE_CURRENT_SOURCE_DIR} pprof.proto
  DEPENDS pprof.proto)
add_library(heapwire_pprof STATIC pprof.pb-c.c)
target_include_directories(heapwire_pprof SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(heapwire_pprof PUBLIC proto_wire)

heapwire_library(
  USES proto/base tools/analysis/base tools/analysis/session
  LINKS heapwire_pprof PkgConfig::JANSSON PkgConfig::ZLIB)
