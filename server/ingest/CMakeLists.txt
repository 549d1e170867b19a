foreach(folder write fold model names decode snapshot)
  add_subdirectory(${folder})
endforeach()
heapwire_library(
  USES proto/base proto/os proto/wire server/hooks server/ingest/decode server/ingest/fold server/ingest/names
       server/ingest/snapshot server/ingest/write server/store)
