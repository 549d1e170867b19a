heapwire_library(USES proto/base proto/os)
