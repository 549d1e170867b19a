add_executable(churn ${PROJECT_SOURCE_DIR}/tools/dev/workloads/churn.c)
target_link_libraries(churn PRIVATE Threads::Threads)
target_compile_options(churn PRIVATE -O2 -g)

add_executable(leak_on_request leak_on_request.c)
target_link_libraries(leak_on_request PRIVATE heapwire_options)
target_compile_options(leak_on_request PRIVATE -g)

# The tests name frames, so each call must be made as written.
function(linked_title name source agent)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE heapwire_options Threads::Threads ${agent})
  target_compile_options(${name} PRIVATE -g -fno-builtin -fno-optimize-sibling-calls)
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17)
endfunction()
linked_title(tagged tagged.c heapwire_agent)
linked_title(tagged_static tagged.c heapwire_agent_static)
linked_title(starved starved.cc heapwire_agent)

add_subdirectory(coverage)
