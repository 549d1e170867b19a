heapwire_agent_library(USES agent agent/base agent/file agent/linux/os)
