add_subdirectory(stack)
add_subdirectory(titles)

heapwire_suite(agent_stamp SOURCES test_stamp.c ${PROJECT_SOURCE_DIR}/agent/record/stamp.c
               LIBRARIES heapwire_port_options)
