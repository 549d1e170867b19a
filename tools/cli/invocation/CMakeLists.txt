# From a command line to a request at a collector.
pkg_check_modules(POPT REQUIRED IMPORTED_TARGET popt)
heapwire_library(
  USES proto/base proto/client proto/os proto/wire server tools/analysis/base tools/analysis/input
       tools/analysis/session tools/cli/write
  LINKS PkgConfig::POPT)
