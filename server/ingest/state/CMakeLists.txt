heapwire_library(USES proto/base proto/wire server/store)
