heapwire_agent_library(USES agent agent/base proto/base OPTIONS ${teb_options})
