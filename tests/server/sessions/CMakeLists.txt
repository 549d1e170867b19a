foreach(part directory inbox out_of_memory requests)
  heapwire_suite(sessions_${part} SOURCES test_${part}.c LIBRARIES server_test_support)
endforeach()
