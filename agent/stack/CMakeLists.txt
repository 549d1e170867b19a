if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$" AND NOT CMAKE_C_COMPILER_ID STREQUAL GNU)
  message(FATAL_ERROR "Build the agent for aarch64 with GCC: Clang's __builtin_dwarf_cfa() is wrong there. "
                      "Titles may be built with either.")
endif()

heapwire_agent_library(USES agent proto/wire)
