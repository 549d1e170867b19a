# What is worked out from a collector's answers. Nothing here prints: the command and the viewer show the results.
foreach(folder base input session compare gate export)
  add_subdirectory(${folder})
endforeach()
