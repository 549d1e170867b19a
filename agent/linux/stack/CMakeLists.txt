heapwire_agent_library(USES agent agent/stack proto/base proto/wire)

# The walk alone, for tests and benchmarks. Whoever links it provides platform_map().
heapwire_agent_objects(objects objects agent_linux_stack)
add_library(heapwire_stack STATIC EXCLUDE_FROM_ALL ${objects})
set_target_properties(heapwire_stack PROPERTIES LINKER_LANGUAGE C)
target_include_directories(heapwire_stack INTERFACE ..)
target_link_libraries(heapwire_stack INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
