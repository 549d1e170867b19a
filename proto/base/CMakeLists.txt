heapwire_library()
