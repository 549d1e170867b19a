target_link_libraries(heapwire-run PRIVATE ntdll)
target_sources(heapwire-run PRIVATE command_line.c inject.c main.c program.c text.c)
