foreach(folder common elf pe)
  add_subdirectory(${folder})
endforeach()
heapwire_library(USES proto/base server/symbols/common server/symbols/elf server/symbols/pe)
