# Lets the agent, its launcher and a kit's demo run on glibc 2.17, the first that has aarch64, though they are built
# with a newer one. They link heapwire_old_glibc, and tools/dev/check/old_glibc tells whether it worked.
add_library(heapwire_old_glibc INTERFACE)

# libc has the threads from glibc 2.34, and what is built before that needs no help.
if(NOT CMAKE_HAVE_LIBC_PTHREAD)
  return()
endif()

set(first_strtol "SHELL:-include \"${CMAKE_CURRENT_SOURCE_DIR}/first_strtol.h\"")
target_compile_options(heapwire_kit_options INTERFACE ${first_strtol})
target_compile_options(heapwire_old_glibc INTERFACE ${first_strtol})

# glibc 2.34 took in libdl and libpthread and gave their functions new versions. Linking against stubs for the two
# asks for the first versions, in the libraries that had them, and new glibcs still answer to that.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(first_version GLIBC_2.2.5)
  set(later_in_dl "GLIBC_2.3.3 { global: dladdr1; };")
else()
  set(first_version GLIBC_2.17)
endif()

# stub_library(NAME SOVERSION FUNCTION...)
function(stub_library name soversion)
  set(base ${CMAKE_CURRENT_BINARY_DIR}/${name})
  list(TRANSFORM ARGN REPLACE ".+" "void \\0(void) {}\n" OUTPUT_VARIABLE definitions)
  string(JOIN "" definitions ${definitions})
  file(GENERATE OUTPUT ${base}.c CONTENT "${definitions}")
  file(GENERATE OUTPUT ${base}.map CONTENT "${first_version} { global: *; };\n${later_in_${name}}\n")
  add_library(stub_${name} SHARED ${base}.c)
  set_target_properties(stub_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${soversion} LINK_DEPENDS ${base}.map
                                                LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_options(stub_${name} PRIVATE -nostdlib LINKER:--version-script=${base}.map)
  # As an option, since CMake would put a library's folder in the run path.
  set(file $<TARGET_FILE:stub_${name}>)
  target_link_options(heapwire_old_glibc INTERFACE -Wl,--push-state,--no-as-needed,${file},--pop-state)
  set_property(TARGET heapwire_old_glibc APPEND PROPERTY INTERFACE_LINK_DEPENDS ${file})
  add_dependencies(heapwire_old_glibc stub_${name})
endfunction()

stub_library(dl 2 dladdr dladdr1 dlerror dlopen dlsym dlvsym)
stub_library(pthread 0 pthread_attr_getstacksize pthread_attr_setstack pthread_create pthread_getcpuclockid
             pthread_join pthread_key_create pthread_setspecific pthread_sigmask)

add_library(agent_linux_old_glibc STATIC start.c stat.c)
set_target_properties(agent_linux_old_glibc PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_compile_definitions(agent_linux_old_glibc PRIVATE FIRST_VERSION="${first_version}")
target_link_libraries(agent_linux_old_glibc PRIVATE heapwire_options)
target_link_libraries(heapwire_old_glibc INTERFACE agent_linux_old_glibc)
target_link_options(heapwire_old_glibc INTERFACE LINKER:--wrap=__libc_start_main,--wrap=stat,--wrap=fstat)
