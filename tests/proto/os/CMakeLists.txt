heapwire_suite(test_proto_os SOURCES contract_test.c LIBRARIES proto_os)
