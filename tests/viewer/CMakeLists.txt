add_executable(viewer_title title.cpp)
target_link_libraries(viewer_title PRIVATE heapwire_options heapwire_agent)
target_compile_options(viewer_title PRIVATE -O0 -g)
