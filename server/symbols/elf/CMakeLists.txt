pkg_check_modules(ELF_READERS REQUIRED IMPORTED_TARGET libdw libelf zlib libzstd liblzma)
find_path(DEBUGINFOD_INCLUDE_DIR elfutils/debuginfod.h REQUIRED)
heapwire_library(USES proto/base proto/os server/symbols/common LINKS PkgConfig::ELF_READERS)
target_include_directories(server_symbols_elf SYSTEM PRIVATE ${DEBUGINFOD_INCLUDE_DIR})
