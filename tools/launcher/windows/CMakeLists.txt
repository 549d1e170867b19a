heapwire_agent_library(
  USES agent/attach agent/windows/launch proto/base proto/wire tools/launcher/attach tools/launcher/options
       tools/launcher/outcome tools/launcher/summary)
