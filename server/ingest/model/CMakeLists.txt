heapwire_library(USES proto/base proto/os server/ingest/write server/store)
