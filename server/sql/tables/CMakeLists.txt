heapwire_library(USES proto/base proto/estimate server/query/engine)
