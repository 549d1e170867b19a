heapwire_agent_library(
  USES agent agent/attach agent/base agent/file agent/record agent/snapshot agent/stack proto/base proto/tls proto/wire)
target_link_libraries(agent_send_objects PRIVATE heapwire_zstd)
