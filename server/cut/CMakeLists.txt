heapwire_library(
  USES proto/base proto/estimate proto/wire server/ingest/fold server/ingest/write server/query/engine server/store)
