if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(processor_sources rule_aarch64.c)
  if(NOT CMAKE_C_COMPILER_ID STREQUAL GNU)
    message(FATAL_ERROR "Build the agent for aarch64 with GCC: Clang's __builtin_dwarf_cfa() is wrong there. "
                        "Titles may be built with either.")
  endif()
else()
  set(processor_sources rule_x86_64.c)
endif()

# Whoever links this provides platform_map().
add_library(heapwire_stack STATIC
  cfi.c context.c dynamic.c expression.c full_walk.c hot.c image.c intern.c list.c lock.c maps.c module_file.c
  modules.c os_linux.c ${processor_sources} sites.c stack.c symbol_copy.c table.c walk.c)
set_target_properties(heapwire_stack PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
# Binding a function at its first call takes more stack than a small fiber has.
target_compile_options(heapwire_stack PRIVATE -fno-plt)
target_link_libraries(heapwire_stack PRIVATE heapwire_options PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
