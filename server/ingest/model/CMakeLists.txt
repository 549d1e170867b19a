heapwire_library(USES proto/base proto/os proto/wire server/ingest/state server/ingest/write server/store)

# To add to two neighbouring counters at once takes more instructions than it saves.
target_compile_options(server_ingest_model PRIVATE -fno-tree-slp-vectorize)
