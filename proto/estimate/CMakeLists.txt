heapwire_library(LINKS m)
