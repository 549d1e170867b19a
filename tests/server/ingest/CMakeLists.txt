heapwire_suite(ingest_tables SOURCES test_tables.c LIBRARIES heapwire_core)
