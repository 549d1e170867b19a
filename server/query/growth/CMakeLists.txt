heapwire_library(USES proto/base proto/estimate proto/wire server/query/engine)
