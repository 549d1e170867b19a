# Unoptimised, so that its functions keep their frames. The second build has another build id and other addresses.
foreach(name steady_title steady_title_rebuilt)
  add_executable(${name} steady_title.c)
  target_link_libraries(${name} PRIVATE heapwire_options heapwire_agent Threads::Threads)
  target_compile_options(${name} PRIVATE -O0 -g -U_FORTIFY_SOURCE)
  target_link_options(${name} PRIVATE LINKER:--build-id)
endforeach()
target_compile_options(steady_title_rebuilt PRIVATE -falign-functions=256)

add_library(kill_switch MODULE kill_switch.c)
target_link_libraries(kill_switch PRIVATE heapwire_options)
