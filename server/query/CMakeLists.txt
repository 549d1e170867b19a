foreach(folder view engine growth answers)
  add_subdirectory(${folder})
endforeach()
heapwire_library(USES )
