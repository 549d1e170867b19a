include(sodium.cmake)
heapwire_agent_library(
  USES agent agent/attach agent/base agent/file agent/record agent/snapshot agent/stack proto/base proto/tls proto/wire)
foreach(form objects sanitized)
  if(TARGET agent_send_${form})
    target_link_libraries(agent_send_${form} PRIVATE heapwire_mbedtls heapwire_sodium heapwire_zstd)
  endif()
endforeach()
