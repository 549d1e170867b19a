heapwire_agent_library(USES agent proto/wire)
