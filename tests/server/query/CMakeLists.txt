heapwire_suite(query_kinds SOURCES test_kinds.c LIBRARIES server_query)
target_compile_definitions(query_kinds PRIVATE FIXTURE_PATH="${PROJECT_SOURCE_DIR}/tests/fixtures/format-1.heapwire")

heapwire_suite(query_against_model SOURCES test_against_model.c random_session.c LIBRARIES server_test_support)

foreach(part folded_twins out_of_memory paging)
  heapwire_suite(query_${part} SOURCES test_${part}.c LIBRARIES server_test_support)
endforeach()
