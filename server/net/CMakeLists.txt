add_library(heapwire_server STATIC
  agent_link.c client_link.c collector.c connection.c endpoint.c framer.c stranger.c)
target_link_libraries(heapwire_server PUBLIC heapwire_sessions)
