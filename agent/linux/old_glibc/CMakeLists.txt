# Lets the agent, its launcher and a kit's demo run on glibc 2.17, the first that has aarch64, though built with a newer.
# `check`, in this folder, tells whether they do.
#
# glibc 2.34 took in libdl and libpthread and gave their functions new versions. Linking against stand-ins for the two
# asks for the first versions, in the libraries that had them, and new glibcs still answer to that.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(first_version GLIBC_2.2.5)
  set(later_in_dl "GLIBC_2.3.3 { global: dladdr1; };")
else()
  set(first_version GLIBC_2.17)
endif()

add_library(heapwire_old_glibc INTERFACE)

# stand_in(NAME SOVERSION FUNCTION...)
function(stand_in name soversion)
  set(base ${CMAKE_CURRENT_BINARY_DIR}/${name})
  list(TRANSFORM ARGN REPLACE ".+" "void \\0(void) {}\n" OUTPUT_VARIABLE definitions)
  string(JOIN "" definitions ${definitions})
  file(GENERATE OUTPUT ${base}.c CONTENT "${definitions}")
  file(GENERATE OUTPUT ${base}.map CONTENT "${first_version} { global: *; };\n${later_in_${name}}\n")
  add_library(stand_in_${name} SHARED ${base}.c)
  set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${soversion} LINK_DEPENDS ${base}.map
                                                    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_options(stand_in_${name} PRIVATE -nostdlib LINKER:--version-script=${base}.map)
  # As an option, since CMake would put a library's folder in the run path.
  set(file $<TARGET_FILE:stand_in_${name}>)
  target_link_options(heapwire_old_glibc INTERFACE -Wl,--push-state,--no-as-needed,${file},--pop-state)
  set_property(TARGET heapwire_old_glibc APPEND PROPERTY INTERFACE_LINK_DEPENDS ${file})
  add_dependencies(heapwire_old_glibc stand_in_${name})
endfunction()

stand_in(dl 2 dladdr dladdr1 dlerror dlopen dlsym dlvsym)
stand_in(pthread 0 pthread_attr_getstacksize pthread_attr_setstack pthread_create pthread_getcpuclockid pthread_join
         pthread_key_create pthread_setspecific pthread_sigmask)

add_library(heapwire_old_glibc_calls STATIC start.c stat.c)
set_target_properties(heapwire_old_glibc_calls PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_compile_definitions(heapwire_old_glibc_calls PRIVATE FIRST_VERSION="${first_version}")
target_link_libraries(heapwire_old_glibc_calls PRIVATE heapwire_options)
target_link_libraries(heapwire_old_glibc INTERFACE heapwire_old_glibc_calls)
target_link_options(heapwire_old_glibc INTERFACE LINKER:--wrap=__libc_start_main,--wrap=stat,--wrap=fstat)

set(folders agent agent/stack tools/launcher)
if(HEAPWIRE_AGENT_ONLY)
  list(APPEND folders tools/demo)
endif()
foreach(folder ${folders})
  get_property(targets DIRECTORY ${PROJECT_SOURCE_DIR}/${folder} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(type MATCHES "^(EXECUTABLE|SHARED_LIBRARY)$")
      target_link_libraries(${target} PRIVATE heapwire_old_glibc)
    endif()
    if(NOT type MATCHES "^(UTILITY|INTERFACE_LIBRARY)$")
      target_compile_options(${target} PRIVATE "SHELL:-include \"${CMAKE_CURRENT_SOURCE_DIR}/first_strtol.h\"")
    endif()
  endforeach()
endforeach()
