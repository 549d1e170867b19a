# Reads the file that an agent has recorded to.
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
heapwire_library(USES proto/base proto/os proto/wire LINKS PkgConfig::ZSTD)
