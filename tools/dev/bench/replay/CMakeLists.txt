heapwire_library(PROGRAM bench-replay
  USES proto/base proto/wire server/finish server/ingest server/query/view server/sessions/route server/store)
