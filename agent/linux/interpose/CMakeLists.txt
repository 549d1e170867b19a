heapwire_agent_library(
  USES agent agent/base agent/linux/confine agent/linux/os agent/linux/process agent/linux/stack agent/record
       agent/send proto/base
  OPTIONS ${hook_options})
