foreach(folder directory titles route requests)
  add_subdirectory(${folder})
endforeach()
