heapwire_agent_library(USES agent/linux/launch proto/base tools/launcher/identity FOR_COMMAND)
if(TARGET tools_launcher_linux)
  target_link_options(tools_launcher_linux INTERFACE LINKER:--undefined=preloaded_sanitizer_start)
endif()
