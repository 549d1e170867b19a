heapwire_library(
  USES proto/base proto/client proto/os proto/recording proto/wire server/finish server/query server/query/engine
       server/query/view server/sessions/directory server/sessions/titles)
