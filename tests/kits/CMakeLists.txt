# The programs that tests run on a kit, under Wine or QEMU. They are built with that kit's compiler.
enable_language(CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
file(GLOB lists CONFIGURE_DEPENDS ${system}*/CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
