heapwire_agent_library(USES agent agent/stack agent/windows/os OPTIONS ${teb_options})
