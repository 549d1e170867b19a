heapwire_suite(store_blocks SOURCES test_blocks.c LIBRARIES server_store)
heapwire_suite(store_totals SOURCES test_totals.c LIBRARIES server_store)

add_library(volatile_disk MODULE volatile_disk.c)
target_link_libraries(volatile_disk PRIVATE heapwire_options)
