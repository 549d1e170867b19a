# The demo of a kit that GCC builds. It has a PDB, as a title would, and GCC writes none: clang and lld do.
find_program(HEAPWIRE_CLANG clang)
find_program(HEAPWIRE_LLD ld.lld)
if(NOT HEAPWIRE_CLANG OR NOT HEAPWIRE_LLD)
  message(WARNING "The kit will have no demo, which needs clang and lld")
  return()
endif()

execute_process(COMMAND ${CMAKE_C_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
get_filename_component(libgcc_folder "${libgcc}" DIRECTORY)
set(demo ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/heapwire-demo)
file(GLOB headers *.h ${PROJECT_SOURCE_DIR}/agent/include/*.h)
add_custom_command(
  OUTPUT ${demo}.exe ${demo}.pdb
  COMMAND ${HEAPWIRE_CLANG} --target=x86_64-w64-mingw32 -O0 -g -gcodeview -fuse-ld=lld -Wl,--pdb=${demo}.pdb
          -Wl,-Xlink=-pdbaltpath:heapwire-demo.pdb $<TARGET_PROPERTY:heapwire_options,INTERFACE_COMPILE_OPTIONS>
          -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/agent/include -L${libgcc_folder} -o ${demo}.exe ${sources}
          $<TARGET_LINKER_FILE:heapwire_agent>
  DEPENDS ${sources} ${headers} heapwire_agent
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(heapwire-demo ALL DEPENDS ${demo}.exe)
install(PROGRAMS ${demo}.exe DESTINATION bin)
install(FILES ${demo}.pdb DESTINATION bin)
