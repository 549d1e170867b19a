heapwire_agent_library(USES proto/base FOR_COMMAND)
