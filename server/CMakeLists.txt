foreach(folder store symbols hooks ingest query sql finish cut sessions net)
  add_subdirectory(${folder})
endforeach()
heapwire_library(USES proto/base proto/os proto/wire server/net server/sessions/directory server/sql)
