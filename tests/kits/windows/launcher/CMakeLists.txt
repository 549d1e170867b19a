# Titles that know nothing of heapwire, for the launcher and for the stand-in for PIX's runtime.
add_library(launched_engine SHARED engine.c)
set_target_properties(launched_engine PROPERTIES PREFIX "")
add_executable(launched launched.c)
target_link_libraries(launched PRIVATE launched_engine -municode)
add_executable(launching launching.c)
target_link_libraries(launching PRIVATE -municode)

# The stand-in's import library names the same file and functions as that of the real runtime.
add_executable(pix_runtime_title pix_runtime_title.c)
target_link_libraries(pix_runtime_title PRIVATE heapwire_pix_runtime -Wl,--build-id)

foreach(target launched_engine launched launching pix_runtime_title)
  target_link_libraries(${target} PRIVATE heapwire_options)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
