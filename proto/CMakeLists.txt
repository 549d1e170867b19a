find_program(PROTOC_C protoc-c REQUIRED)
if(NOT HEAPWIRE_AGENT_ONLY)
  pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
endif()
include(protobuf-c.cmake)

add_custom_command(
  OUTPUT heapwire.pb-c.c heapwire.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} -I ${CMAKE_CURRENT_SOURCE_DIR} heapwire.proto
  DEPENDS heapwire.proto)

# The generated messages, fit to link into the agent too. Whoever links them adds the protobuf-c library.
add_library(heapwire_messages STATIC heapwire.pb-c.c)
set_target_properties(heapwire_messages PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(heapwire_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}
                           $<TARGET_PROPERTY:heapwire_protobuf_c,INTERFACE_INCLUDE_DIRECTORIES>)

add_subdirectory(tls)
if(NOT HEAPWIRE_AGENT_ONLY)
  foreach(folder base estimate os wire client recording)
    add_subdirectory(${folder})
  endforeach()
endif()
