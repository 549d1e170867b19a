heapwire_agent_library(USES agent agent/base agent/include agent/stack proto/wire)
if(WIN32)
  target_compile_definitions(agent_record_objects PRIVATE "HEAPWIRE_API=__declspec(dllexport)")
endif()
