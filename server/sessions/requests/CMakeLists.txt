heapwire_library(
  USES proto/base proto/os proto/wire server/cut server/finish server/ingest/write server/query
       server/sessions/directory server/sessions/route server/sql)
