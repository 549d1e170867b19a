pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET libssl libcrypto)
heapwire_library(
  USES proto/base proto/os proto/wire server/sessions/requests server/sessions/titles
  LINKS PkgConfig::OPENSSL)
