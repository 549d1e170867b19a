# What the workstation needs from the OS. files.h and clock.h are libuv's calls in a shorter form. Each other header is
# part of the contract that a port fulfils in a folder of its own, with a .c file of the same name.
add_subdirectory(linux)
heapwire_library(USES proto/base LINKS proto_os_linux PkgConfig::LIBUV)
