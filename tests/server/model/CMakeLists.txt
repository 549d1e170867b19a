foreach(title page_steps random_calls shared_pool)
  add_executable(${title} ${title}.c)
  target_link_libraries(${title} PRIVATE heapwire_options heapwire_agent Threads::Threads)
  # Every call in the source is made, once, from a frame of its own.
  target_compile_options(${title} PRIVATE -O0 -g -fno-builtin)
endforeach()

add_executable(twins twins.c twins_other.c)
target_link_libraries(twins PRIVATE heapwire_options)
target_compile_options(twins PRIVATE -O0 -g -fno-builtin)

heapwire_suite(trends SOURCES test_trends.c LIBRARIES server_query_growth m)
