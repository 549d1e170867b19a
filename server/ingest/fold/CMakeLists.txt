heapwire_library(USES proto/base server/ingest/write server/store)
