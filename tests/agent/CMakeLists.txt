# No sanitizer applies to the agent, so there its suites would only repeat the ordinary build's.
if(NOT HEAPWIRE_SANITIZE)
  add_subdirectory(stack)
endif()
add_subdirectory(titles)
