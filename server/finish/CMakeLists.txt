heapwire_library(
  USES proto/base proto/wire server/ingest server/ingest/names server/ingest/write server/query/engine
       server/query/view server/store)
