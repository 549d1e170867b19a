# Defines heapwire_protobuf_c: protobuf-c's runtime for the agent, as a static library for the target.
if(HEAPWIRE_PROTOBUF_C_SOURCE)
  set(runtime ${HEAPWIRE_PROTOBUF_C_SOURCE}/protobuf-c/protobuf-c.c)
  if(NOT HEAPWIRE_AGENT_ONLY)
    message(FATAL_ERROR "HEAPWIRE_PROTOBUF_C_SOURCE needs HEAPWIRE_AGENT_ONLY: the collector uses the system's library")
  elseif(NOT EXISTS ${runtime})
    message(FATAL_ERROR "HEAPWIRE_PROTOBUF_C_SOURCE is not protobuf-c's source folder: there is no ${runtime}")
  endif()
  add_library(heapwire_protobuf_c STATIC ${runtime})
  set_target_properties(heapwire_protobuf_c PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                                                       EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(heapwire_protobuf_c SYSTEM PUBLIC ${HEAPWIRE_PROTOBUF_C_SOURCE})
  return()
endif()

find_library(HEAPWIRE_PROTOBUF_C_ARCHIVE NAMES libprotobuf-c.a protobuf-c.lib HINTS ${PROTOBUF_C_LIBRARY_DIRS})
find_path(HEAPWIRE_PROTOBUF_C_HEADERS protobuf-c/protobuf-c.h HINTS ${PROTOBUF_C_INCLUDE_DIRS})
if(NOT HEAPWIRE_PROTOBUF_C_ARCHIVE OR NOT HEAPWIRE_PROTOBUF_C_HEADERS)
  message(FATAL_ERROR "There is no static protobuf-c library for ${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}. "
                      "Install one, or add -DHEAPWIRE_AGENT_ONLY=ON -DHEAPWIRE_PROTOBUF_C_SOURCE=FOLDER to compile it "
                      "from its source. On Debian and Ubuntu, tools/setup/cross.sh gets that source and builds a kit.")
endif()
add_library(heapwire_protobuf_c STATIC IMPORTED GLOBAL)
set_target_properties(heapwire_protobuf_c PROPERTIES IMPORTED_LOCATION ${HEAPWIRE_PROTOBUF_C_ARCHIVE}
                                                     INTERFACE_INCLUDE_DIRECTORIES ${HEAPWIRE_PROTOBUF_C_HEADERS})
