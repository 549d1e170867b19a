set(agent ${PROJECT_SOURCE_DIR}/agent/windows)
target_link_libraries(heapwire-run PRIVATE ntdll ws2_32)
target_sources(heapwire-run PRIVATE command_line.c handover.c inject.c main.c program.c text.c ${agent}/address.c
                                    ${agent}/lineage.c)
