heapwire_library(USES proto/base LINKS PkgConfig::LIBUV)
