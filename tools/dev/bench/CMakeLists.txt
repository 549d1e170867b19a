set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_subdirectory(replay)

heapwire_agent_library(USES agent agent/stack FILE floor.c OPTIONS -fno-builtin)
add_library(bench-floor MODULE $<TARGET_OBJECTS:tools_dev_bench_floor_objects>)
set_target_properties(bench-floor PROPERTIES PREFIX "" LINKER_LANGUAGE C)
target_link_libraries(bench-floor PRIVATE heapwire_stack)
target_link_options(bench-floor PRIVATE LINKER:-z,now)

# All that tools/bench needs. An ordinary build leaves this folder out.
add_custom_target(benchmarks)
add_dependencies(benchmarks heapwire heapwire_agent bench-replay bench-floor)

foreach(workload churn hoard pairs)
  add_executable(bench-${workload} ../workloads/${workload}.c)
  set_target_properties(bench-${workload} PROPERTIES OUTPUT_NAME ${workload})
  target_compile_options(bench-${workload} PRIVATE -O2 -g)
  target_link_libraries(bench-${workload} PRIVATE heapwire_options Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(benchmarks bench-${workload})
endforeach()
