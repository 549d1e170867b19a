add_library(heapwire_sessions STATIC
  agent_token.c answer.c claim.c copy.c directory.c forward.c job.c live.c log.c lookup.c recorder.c
  registry.c route.c stored.c symbolize.c titles.c wait.c)
target_link_libraries(heapwire_sessions PUBLIC proto_client PkgConfig::LIBUV heapwire_core heapwire_sql)
