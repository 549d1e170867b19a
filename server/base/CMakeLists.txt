add_library(heapwire_base STATIC arena.c array.c intern.c map.c pages.c unfolding.c)
target_link_libraries(heapwire_base PUBLIC heapwire_proto)
