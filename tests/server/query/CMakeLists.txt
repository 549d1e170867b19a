heapwire_suite(query_kinds SOURCES test_kinds.c LIBRARIES server_query)
target_compile_definitions(query_kinds PRIVATE FIXTURE_PATH="${PROJECT_SOURCE_DIR}/tests/fixtures/format-1.heapwire")

foreach(part against_model out_of_memory paging)
  heapwire_suite(query_${part} SOURCES test_${part}.c LIBRARIES server_test_support)
endforeach()
