set(core_sources
  api.c buffer.c capture.c clock.c definitions.c drain.c encode.c link.c names.c record.c reserve.c samples.c sender.c
  settings.c tags.c threads.c warning.c)
if(WIN32)
  add_subdirectory(windows)
  return()
endif()

add_subdirectory(stack)

# A part of the agent. Binding a function at its first call takes more stack than a small fiber has, hence -fno-plt.
function(heapwire_agent_objects name)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_compile_options(${name} PRIVATE -fno-plt)
  target_link_libraries(${name} PRIVATE heapwire_options heapwire_messages)
endfunction()

heapwire_agent_objects(heapwire_agent_core
  ${core_sources} linux/bpf.c linux/connection.c linux/family.c linux/follow.c linux/gate.c linux/handover.c
  linux/keeper.c linux/lineage.c linux/needs.c linux/own_thread.c linux/pages.c linux/platform.c linux/privileges.c
  linux/process.c linux/sender_thread.c linux/signals.c linux/socket.c linux/unread_filter.c)
heapwire_agent_objects(heapwire_agent_hooks
  linux/confine.c linux/confine_hooks.c linux/environment.c linux/exec_hooks.c linux/imports.c linux/leak_roots.c
  linux/malloc_hooks.c linux/memory_lock.c linux/new_hooks.c linux/new_modules.c linux/next.c linux/page_failures.c
  linux/page_hooks.c linux/preload.c linux/program.c linux/sanitizer.c linux/shared.c linux/signal_hooks.c
  linux/withdraw.c)
heapwire_agent_objects(heapwire_agent_hookless linux/static.c)
# The C library declares that some arguments are never NULL, and titles pass NULL for them all the same.
target_compile_options(heapwire_agent_hooks PRIVATE -fno-builtin -fno-delete-null-pointer-checks)

# libheapwire.so, to preload or to link.
add_library(heapwire_agent SHARED $<TARGET_OBJECTS:heapwire_agent_core> $<TARGET_OBJECTS:heapwire_agent_hooks>)
target_link_libraries(heapwire_agent PRIVATE heapwire_stack heapwire_messages heapwire_protobuf_c)
target_link_options(heapwire_agent PRIVATE LINKER:-z,now,-z,nodelete,-z,defs,--exclude-libs,ALL,-Bsymbolic-functions)
# The agent's own system calls pass linux/gate.c.
target_link_options(heapwire_agent PRIVATE LINKER:--wrap=syscall)

# libheapwire.a. It is a single object in which only the API is global, so that none of its names can meet the title's.
set(whole ${CMAKE_CURRENT_BINARY_DIR}/heapwire.o)
set(parts $<TARGET_OBJECTS:heapwire_agent_core> $<TARGET_OBJECTS:heapwire_agent_hookless>)
add_custom_command(
  OUTPUT ${whole}
  COMMAND ${CMAKE_LINKER} -r --wrap=syscall -o ${whole} ${parts} $<TARGET_FILE:heapwire_stack>
          $<TARGET_FILE:heapwire_messages> $<TARGET_FILE:heapwire_protobuf_c>
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=heapwire_[a-z]* ${whole}
  DEPENDS heapwire_agent_core heapwire_agent_hookless heapwire_stack heapwire_messages heapwire_protobuf_c ${parts}
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(heapwire_agent_static STATIC ${whole})
target_link_libraries(heapwire_agent_static INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
# The stack walk needs this index, which GCC leaves out of static executables.
target_link_options(heapwire_agent_static INTERFACE LINKER:--eh-frame-hdr)

foreach(library heapwire_agent heapwire_agent_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME heapwire LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
endforeach()
