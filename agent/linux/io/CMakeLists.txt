heapwire_agent_library(USES agent agent/base agent/linux/os)
