heapwire_library(USES proto/base server/query/engine server/store)
