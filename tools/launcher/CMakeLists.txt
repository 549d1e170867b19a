# It runs on a dev kit, so it links nothing but the C library.
add_executable(heapwire-run options.c ../cli/launch/identity.c ${PROJECT_SOURCE_DIR}/proto/error.c)
target_link_libraries(heapwire-run PRIVATE heapwire_options)
if(WIN32)
  add_subdirectory(windows)
else()
  target_sources(heapwire-run PRIVATE main.c ../cli/launch/environment.c ../cli/launch/executable.c
                                      ../cli/launch/preloaded_sanitizer.c ../cli/launch/process.c
                                      ${PROJECT_SOURCE_DIR}/agent/linux/preload.c
                                      ${PROJECT_SOURCE_DIR}/agent/linux/program.c)
  target_link_libraries(heapwire-run PRIVATE Threads::Threads)
endif()
