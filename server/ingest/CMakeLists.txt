foreach(folder state write fold model names decode snapshot resume)
  add_subdirectory(${folder})
endforeach()
heapwire_library(
  USES proto/base proto/os proto/wire server/hooks server/ingest/decode server/ingest/fold server/ingest/model
       server/ingest/names server/ingest/resume server/ingest/snapshot server/ingest/state server/ingest/write
       server/store)
