pkg_check_modules(POPT REQUIRED IMPORTED_TARGET popt)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

add_custom_command(
  OUTPUT pprof.pb-c.c pprof.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} -I ${CMAKE_CURRENT_SOURCE_DIR}/../analysis/export pprof.proto
  DEPENDS ../analysis/export/pprof.proto)
add_library(heapwire_pprof STATIC pprof.pb-c.c)
target_include_directories(heapwire_pprof SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(heapwire_pprof PUBLIC heapwire_messages PkgConfig::ZLIB)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c ../analysis/*.c)
add_executable(heapwire ${sources})
target_link_libraries(heapwire PRIVATE heapwire_pprof heapwire_viewer server proto_client tools_launcher_identity tools_launcher_linux PkgConfig::POPT PkgConfig::JANSSON
                                       PkgConfig::INIH)
