foreach(folder store symbols ingest query sql finish sessions net)
  add_subdirectory(${folder})
endforeach()
heapwire_library(USES )
