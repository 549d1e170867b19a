heapwire_agent_library(USES proto/wire)
