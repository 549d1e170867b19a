heapwire_agent_library(USES proto/base proto/wire)
