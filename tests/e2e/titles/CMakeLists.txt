# A user's project, which test_install.py builds against an installed heapwire.
cmake_minimum_required(VERSION 3.18)
project(titles LANGUAGES C CXX)

find_package(heapwire 0.1 REQUIRED)

foreach(agent agent agent_static)
  add_executable(linked_${agent} linked.c)
  target_link_libraries(linked_${agent} PRIVATE heapwire::${agent})

  add_executable(pix_${agent} pix.cpp)
  target_compile_definitions(pix_${agent} PRIVATE USE_PIX)
  target_link_libraries(pix_${agent} PRIVATE heapwire::${agent} heapwire::pix)
endforeach()
