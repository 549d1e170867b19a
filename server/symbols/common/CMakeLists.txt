find_library(IBERTY_LIBRARY iberty REQUIRED)
heapwire_library(USES proto/base LINKS ${IBERTY_LIBRARY})
