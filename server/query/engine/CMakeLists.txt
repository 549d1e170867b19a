heapwire_library(USES proto/base proto/os proto/wire server/query/view server/store)
