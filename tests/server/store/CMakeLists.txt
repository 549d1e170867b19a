heapwire_suite(store_blocks SOURCES test_blocks.c LIBRARIES heapwire_store)
