pkg_check_modules(SYMBOLS_DEPS REQUIRED IMPORTED_TARGET libdw libelf zlib libzstd liblzma jansson)
find_path(DEBUGINFOD_INCLUDE_DIR elfutils/debuginfod.h REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)

add_library(
  heapwire_symbols STATIC
  coprocess.c
  debug_image.c
  debug_info.c
  debug_lines.c
  debug_names.c
  debug_section.c
  debug_tree.c
  debug_units.c
  demangle.c
  download.c
  download_log.c
  elf_file.c
  elf_find.c
  elf_symbols.c
  folder_walk.c
  llvm_find.c
  lock_guard.c
  memo.c
  mini_debug.c
  pdb_file.c
  pdb_folds.c
  pdb_lines.c
  pdb_streams.c
  pe_file.c
  pe_find.c
  pe_stand_in.c
  pe_symbols.c
  pe_table.c
  ranges.c
  regular_file.c
  source_path.c
  split_file.c
  split_find.c
  symbol_table.c
  symbolizer.c
  symbols.c
  title_files.c)
target_link_libraries(heapwire_symbols PUBLIC heapwire_host_options PRIVATE heapwire_proto PkgConfig::SYMBOLS_DEPS
                                                                            ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(heapwire_symbols SYSTEM PRIVATE ${DEBUGINFOD_INCLUDE_DIR})
