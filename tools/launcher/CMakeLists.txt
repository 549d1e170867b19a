foreach(folder identity attach options outcome summary ${heapwire_port})
  add_subdirectory(${folder})
endforeach()

# On Linux, main.c is here, because the `heapwire` command links all of linux/ too.
if(WIN32)
  heapwire_agent_objects(objects objects tools_launcher_windows)
  set(system_libraries advapi32 ntdll ws2_32)
else()
  heapwire_agent_library(
    USES proto/base tools/launcher/linux tools/launcher/linux/attach tools/launcher/options tools/launcher/outcome
         tools/launcher/summary)
  heapwire_agent_objects(objects objects tools_launcher)
  set(system_libraries heapwire_old_glibc Threads::Threads)
endif()

# It runs on a dev kit, so it needs no shared library but the C library. proto/ has libraries only on the workstation.
set(shared_sources base/error.c base/keep.c base/text.c base/units.c wire/address.c)
list(TRANSFORM shared_sources PREPEND ${PROJECT_SOURCE_DIR}/proto/)
add_executable(heapwire-run ${objects} ${shared_sources})
target_link_libraries(heapwire-run PRIVATE heapwire_options heapwire_messages heapwire_protobuf_c heapwire_mbedtls
                                           ${system_libraries})
