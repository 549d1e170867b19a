heapwire_library(
  USES proto/base proto/estimate proto/wire server/query/engine server/query/growth server/query/layout
       server/query/view server/store)
