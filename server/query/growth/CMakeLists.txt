heapwire_library(USES )
