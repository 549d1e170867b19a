heapwire_agent_library(USES agent agent/base agent/linux/launch proto/base proto/wire)
