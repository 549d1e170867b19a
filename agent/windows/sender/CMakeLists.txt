heapwire_agent_library(
  USES agent agent/base agent/file agent/record agent/send agent/windows/launch agent/windows/os proto/base)
