heapwire_agent_library(USES tools/launcher/identity)
