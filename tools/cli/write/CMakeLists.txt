# Ways to write, whatever is written: a terminal, tables, plots, JSON, a file.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
heapwire_library(USES proto/base proto/os tools/analysis/base LINKS PkgConfig::JANSSON)
