# Whether a session keeps its budget.
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
heapwire_library(
  USES proto/base proto/wire tools/analysis/base tools/analysis/compare tools/analysis/input tools/analysis/session
  LINKS PkgConfig::INIH)
