foreach(part address client end_cause search text units)
  heapwire_suite(test_proto_${part} SOURCES ${part}_test.c LIBRARIES proto_client)
endforeach()
add_subdirectory(os)
