# The tests count allocations, so each call must be made as written.
foreach(name offline_title offline_title_static)
  add_executable(${name} title.c)
  target_compile_options(${name} PRIVATE -g -fno-builtin -fno-optimize-sibling-calls)
  target_link_options(${name} PRIVATE LINKER:--build-id)
endforeach()
target_link_libraries(offline_title PRIVATE heapwire_options heapwire_agent Threads::Threads)
target_link_libraries(offline_title_static PRIVATE heapwire_options heapwire_agent_static)

add_executable(offline_engine engine.cc)
target_compile_options(offline_engine PRIVATE -O0)
