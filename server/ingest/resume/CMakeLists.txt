heapwire_library(USES proto/base proto/wire server/ingest/decode server/ingest/model server/ingest/state server/store)
