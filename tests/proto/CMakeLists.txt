foreach(part address client text units)
  heapwire_suite(proto_${part} SOURCES ${part}_test.c LIBRARIES heapwire_proto)
endforeach()
