add_library(heapwire_core STATIC
  batch.c capture.c catalog.c custom.c ending.c failures.c heap_table.c model.c namer.c opening.c page_state.c pages.c
  range_map.c recorder.c reserve.c relookup.c resolver.c run.c session_file.c spans.c stand_ins.c superseded.c
  tag_table.c unmatched.c)
target_link_libraries(heapwire_core PUBLIC heapwire_query server_symbols PkgConfig::LIBUV)
