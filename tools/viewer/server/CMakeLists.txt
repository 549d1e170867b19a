# Serves the page on loopback, and answers it from a collector.
add_custom_command(
  OUTPUT comparison.pb-c.c comparison.pb-c.h
  COMMAND ${PROTOC_C} -I ${PROJECT_SOURCE_DIR}/proto -I ${CMAKE_CURRENT_SOURCE_DIR} comparison.proto --c_out=.
  DEPENDS ${protos})
set_source_files_properties(absent.c PROPERTIES HEADER_FILE_ONLY ON)
heapwire_library(
  USES proto/base proto/client proto/os proto/wire tools/analysis/base tools/analysis/compare tools/analysis/session
  LINKS heapwire_viewer_page PkgConfig::MICROHTTPD
  GENERATED comparison.pb-c.c)
target_include_directories(tools_viewer_server SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
