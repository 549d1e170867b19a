# A folder of C is one library. Its target is named after its path: server/store is server_store.
#
#   heapwire_library([MODULE | PROGRAM name] [USES folder...] [LINKS target...] [GENERATED file...])
#
# It compiles every .c file in the folder. USES lists the folders whose headers it includes, which
# tools/dev/check/layers.py holds against the sources. LINKS is for other projects' libraries and for generated code.
# The library is static, unless MODULE asks for one that is loaded at run time. PROGRAM makes an executable.
function(heapwire_library)
  cmake_parse_arguments(LIBRARY MODULE PROGRAM "USES;LINKS;GENERATED" ${ARGN})
  heapwire_folder(target sources)
  list(TRANSFORM LIBRARY_USES REPLACE / _)
  set(type STATIC)
  if(LIBRARY_MODULE)
    set(type MODULE)
  endif()
  if(LIBRARY_PROGRAM)
    add_executable(${LIBRARY_PROGRAM} ${sources})
    target_link_libraries(${LIBRARY_PROGRAM} PRIVATE ${LIBRARY_USES} ${LIBRARY_LINKS})
  elseif(sources OR LIBRARY_GENERATED)
    add_library(${target} ${type} ${sources} ${LIBRARY_GENERATED})
    # The SQL extension is a shared library that is made of several of these.
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
    target_link_libraries(${target} PUBLIC heapwire_host_options ${LIBRARY_USES} ${LIBRARY_LINKS})
  else()
    add_library(${target} INTERFACE)
    target_link_libraries(${target} INTERFACE heapwire_host_options ${LIBRARY_USES} ${LIBRARY_LINKS})
  endif()
endfunction()

# Gives the current folder's target name, and its .c files.
function(heapwire_folder target_variable sources_variable)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE / _ target ${folder})
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  set(${target_variable} ${target} PARENT_SCOPE)
  set(${sources_variable} ${sources} PARENT_SCOPE)
endfunction()
