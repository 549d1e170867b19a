heapwire_library(USES proto/base proto/estimate proto/wire server/store server/symbols/common)
