heapwire_library(USES proto/base proto/os proto/tls/blocking proto/wire)
