heapwire_agent_library(USES proto/base proto/tls/blocking proto/wire)
