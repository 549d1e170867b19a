add_library(heapwire_base STATIC account.c arena.c array.c folder.c intern.c map.c pages.c peer.c unfolding.c)
target_link_libraries(heapwire_base PUBLIC heapwire_proto)
