# WinPixEventRuntime.dll, with the whole agent in it. It has a folder of its own, so that no program finds it unasked.
add_library(heapwire_pix_runtime SHARED runtime.c WinPixEventRuntime.def)
target_link_libraries(heapwire_pix_runtime PRIVATE heapwire_options heapwire_whole_agent)
set_target_properties(heapwire_pix_runtime PROPERTIES
  OUTPUT_NAME WinPixEventRuntime PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/pix ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/pix)
