heapwire_library(USES proto/base proto/os proto/wire server/store server/symbols)
