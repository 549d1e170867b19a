# The C library declares that some arguments are never NULL, and titles pass NULL for them all the same.
set(hook_options -fno-builtin -fno-delete-null-pointer-checks)

# Each uses only those before it.
foreach(folder old_glibc launch os stack code io confine snapshot process interpose hooks)
  add_subdirectory(${folder})
endforeach()

# libheapwire.so, to preload or to link. --wrap sends the agent's own system calls through os/filters.c.
heapwire_agent_library(
  USES agent/base agent/linux/code agent/linux/hooks agent/linux/interpose agent/linux/io agent/linux/os
       agent/linux/process agent/linux/stack agent/record
  FILE shared.c)
heapwire_agent_objects(objects objects agent_linux_shared)
add_library(heapwire_agent SHARED ${objects})
target_link_libraries(heapwire_agent PRIVATE heapwire_mbedtls heapwire_sodium heapwire_zstd)
target_link_libraries(heapwire_agent PRIVATE heapwire_messages heapwire_protobuf_c heapwire_capstone heapwire_old_glibc
                                             Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(heapwire_agent PRIVATE LINKER:-z,now,-z,nodelete,-z,defs,--exclude-libs,ALL,-Bsymbolic-functions
                                           LINKER:--wrap=syscall)
set_target_properties(heapwire_agent PROPERTIES OUTPUT_NAME heapwire LINKER_LANGUAGE C)
target_include_directories(heapwire_agent INTERFACE ${PROJECT_SOURCE_DIR}/agent/include)

# libheapwire.a. It is a single object in which only the API is global, so that none of its names can meet the title's.
heapwire_agent_library(USES agent/base agent/linux/process agent/record FILE static.c)

function(add_static_agent target name form)
  heapwire_agent_objects(objects ${form} agent_linux_stack agent_linux_static)
  string(REGEX REPLACE "[$]<TARGET_OBJECTS:([a-z_]+)>" "\\1" libraries "${objects}")
  get_target_property(mbedtls heapwire_mbedtls _archives)
  get_target_property(sodium heapwire_sodium _archives)
  set(whole ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(
    OUTPUT ${whole}
    COMMAND ${CMAKE_LINKER} -r --wrap=syscall -o ${whole} ${objects} $<TARGET_FILE:heapwire_messages>
            $<TARGET_FILE:heapwire_protobuf_c> $<TARGET_FILE:heapwire_zstd> ${mbedtls} ${sodium}
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=heapwire_[a-z]* ${whole}
    DEPENDS ${libraries} ${objects} heapwire_messages heapwire_protobuf_c heapwire_zstd ${mbedtls} ${sodium}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${target} STATIC ${whole})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)
  target_include_directories(${target} INTERFACE ${PROJECT_SOURCE_DIR}/agent/include)
  target_link_libraries(${target} INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
  # The stack walk needs this index, which GCC leaves out of static executables.
  target_link_options(${target} INTERFACE LINKER:--eh-frame-hdr)
endfunction()

add_static_agent(heapwire_agent_static heapwire objects)

# The same with the sanitizers' runtimes, for tests. It has no hooks, so it can share a process with their allocator.
if(HEAPWIRE_SANITIZE)
  add_static_agent(heapwire_agent_sanitized heapwire_sanitized sanitized)
  set_target_properties(heapwire_agent_sanitized PROPERTIES EXCLUDE_FROM_ALL ON)
  target_link_libraries(heapwire_agent_sanitized INTERFACE heapwire_host_options)
endif()
