heapwire_agent_library(USES proto/base proto/tls FOR_COMMAND)
