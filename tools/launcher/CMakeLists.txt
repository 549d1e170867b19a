if(NOT HEAPWIRE_AGENT_ONLY)
  add_library(tools_launcher_identity STATIC identity/identity.c)
  add_library(tools_launcher_linux OBJECT linux/environment.c linux/executable.c linux/preloaded_sanitizer.c
              linux/process.c ${PROJECT_SOURCE_DIR}/agent/linux/preload.c ${PROJECT_SOURCE_DIR}/agent/linux/program.c)
  target_link_libraries(tools_launcher_identity PUBLIC proto_base)
  target_link_libraries(tools_launcher_linux PUBLIC proto_base)
endif()

# It runs on a dev kit, so it links nothing but the C library.
add_executable(heapwire-run options.c identity/identity.c ${PROJECT_SOURCE_DIR}/proto/base/error.c)
target_link_libraries(heapwire-run PRIVATE heapwire_options)
if(WIN32)
  add_subdirectory(windows)
else()
  target_sources(heapwire-run PRIVATE main.c linux/environment.c linux/executable.c
                                      linux/preloaded_sanitizer.c linux/process.c
                                      ${PROJECT_SOURCE_DIR}/agent/linux/preload.c
                                      ${PROJECT_SOURCE_DIR}/agent/linux/program.c)
  target_link_libraries(heapwire-run PRIVATE Threads::Threads)
endif()
