heapwire_suite(sql_limits SOURCES test_limits.c LIBRARIES server_sql)
target_compile_definitions(sql_limits PRIVATE FIXTURE_PATH="${PROJECT_SOURCE_DIR}/tests/fixtures/format-1.heapwire")
