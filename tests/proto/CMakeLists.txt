foreach(part address client text units)
  heapwire_suite(test_proto_${part} SOURCES ${part}_test.c LIBRARIES proto_client)
endforeach()
