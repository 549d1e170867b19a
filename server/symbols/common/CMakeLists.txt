find_library(IBERTY_LIBRARY iberty REQUIRED)
heapwire_library(USES proto/base proto/os LINKS ${IBERTY_LIBRARY})
