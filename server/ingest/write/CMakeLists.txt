heapwire_library(USES proto/base proto/os proto/wire server/ingest/state server/store)
