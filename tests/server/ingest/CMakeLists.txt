heapwire_suite(ingest_tables SOURCES test_tables.c LIBRARIES server_ingest)
