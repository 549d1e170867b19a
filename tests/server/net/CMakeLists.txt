heapwire_suite(net_collector SOURCES collector_test.c LIBRARIES server)
