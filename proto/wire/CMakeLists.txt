heapwire_library(USES proto/base LINKS heapwire_messages PkgConfig::PROTOBUF_C)
