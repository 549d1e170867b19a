include(zstd.cmake)

# The core, which knows the OS only through platform.h.
foreach(folder base stack record snapshot file send patch detour)
  add_subdirectory(${folder})
endforeach()

# The port, which implements platform.h and makes the libraries.
add_subdirectory(${heapwire_port})
