foreach(folder write model names decode)
  add_subdirectory(${folder})
endforeach()
heapwire_library(USES )
