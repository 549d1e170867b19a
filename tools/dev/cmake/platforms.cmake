# lib/heapwire/PLATFORM/libheapwire.so, for each name that glibc's loader may give $PLATFORM. agent/linux/launch/preload.h
# says what they are for.
set(platforms_dir ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/heapwire)
set(own_platforms ${CMAKE_SYSTEM_PROCESSOR})

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND own_platforms haswell xeon_phi)
  # It has no code and needs no library, so a compiler for x86-64 can make it with nothing 32-bit installed.
  set(empty_library ${platforms_dir}/i686/libheapwire.so)
  file(MAKE_DIRECTORY ${platforms_dir}/i686)
  add_custom_command(
    OUTPUT ${empty_library}
    COMMAND ${CMAKE_C_COMPILER} -m32 -shared -nostdlib -s -Wl,--hash-style=both -x c /dev/null -o ${empty_library}
    VERBATIM)
  add_custom_target(heapwire_i386_library DEPENDS ${empty_library})
  add_dependencies(heapwire_agent heapwire_i386_library)
endif()

foreach(platform ${own_platforms})
  file(MAKE_DIRECTORY ${platforms_dir}/${platform})
  file(CREATE_LINK ../../libheapwire.so ${platforms_dir}/${platform}/libheapwire.so SYMBOLIC)
endforeach()
install(DIRECTORY ${platforms_dir} DESTINATION lib)
