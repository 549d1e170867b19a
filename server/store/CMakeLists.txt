pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.31)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

add_library(heapwire_store STATIC
  allocator.c block_reader.c block_writer.c checksum.c chunks.c codec.c store.c survivors.c vm_call.c)
target_link_libraries(heapwire_store PUBLIC heapwire_base heapwire_schema PkgConfig::SQLITE PkgConfig::ZSTD PkgConfig::ZLIB)
