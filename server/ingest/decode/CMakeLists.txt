heapwire_library(USES proto/base proto/wire server/ingest/model server/ingest/names server/ingest/write server/store)
