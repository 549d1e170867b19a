# A thunk saves only the general registers before it calls this code.
heapwire_agent_library(
  USES agent agent/base agent/file agent/patch agent/record agent/send agent/snapshot proto/base proto/wire
  OPTIONS -mgeneral-regs-only)
