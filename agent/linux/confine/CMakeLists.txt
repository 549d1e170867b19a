heapwire_agent_library(USES agent agent/base agent/linux/io agent/linux/launch agent/linux/os proto/base)
