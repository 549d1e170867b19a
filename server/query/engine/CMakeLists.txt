heapwire_library(USES proto/base proto/wire server/query/view server/store)
