# The whole agent, with its DllMain and its exports. A DLL that links this is a copy of it.
list(TRANSFORM core_sources PREPEND ../)
set(walk_sources expression.c full_walk.c hot.c intern.c list.c lock.c rule_x86_64.c sites.c stack.c table.c walk.c)
list(TRANSFORM walk_sources PREPEND ../stack/)
add_library(heapwire_agent_objects OBJECT
  ${core_sources} ${walk_sources}
  address.c children.c endings.c exceptions.c facts.c failures.c handover.c heap_hooks.c hooks.c lineage.c loader.c
  local.c msvcrt_hooks.c nt.c page_hooks.c pe.c platform.c process.c socket.c stand_in.c threads.c ucrt_hooks.c
  unpaired.c stack/loads.c stack/os.c stack/unwind.c)
target_compile_definitions(heapwire_agent_objects PRIVATE "HEAPWIRE_API=__declspec(dllexport)")
target_include_directories(heapwire_agent_objects INTERFACE ${PROJECT_SOURCE_DIR}/agent/include)
target_link_libraries(heapwire_agent_objects PRIVATE heapwire_options heapwire_messages heapwire_protobuf_c ws2_32)

# heapwire.dll. Its import library has the name that MSVC's linker looks for, which mingw's takes too.
add_library(heapwire_agent SHARED)
target_link_libraries(heapwire_agent PRIVATE heapwire_agent_objects)
target_include_directories(heapwire_agent INTERFACE ${PROJECT_SOURCE_DIR}/agent/include)
set_target_properties(heapwire_agent PROPERTIES OUTPUT_NAME heapwire PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)

# GNU ld writes import libraries in a form of its own, and Microsoft's linker expects this one. mingw's reads both.
if(MINGW)
  find_program(LLVM_DLLTOOL llvm-dlltool REQUIRED)
  set(api_header ${PROJECT_SOURCE_DIR}/agent/include/heapwire.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${api_header})
  file(READ ${api_header} declarations)
  string(REGEX MATCHALL "\nHEAPWIRE_API [^(]*" functions "${declarations}")
  list(TRANSFORM functions REPLACE ".*[ *]" "")
  list(JOIN functions "\n" functions)
  file(CONFIGURE OUTPUT heapwire.def CONTENT "LIBRARY heapwire.dll\nEXPORTS\n${functions}\n")
  add_custom_command(
    TARGET heapwire_agent POST_BUILD
    COMMAND ${LLVM_DLLTOOL} -m i386:x86-64 -d ${CMAKE_CURRENT_BINARY_DIR}/heapwire.def
            -l $<TARGET_LINKER_FILE:heapwire_agent>
    VERBATIM)
endif()

# GCC 12 takes mingw-w64's NtCurrentTeb() for a read through a null pointer.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  set_source_files_properties(loader.c stack/os.c PROPERTIES COMPILE_OPTIONS -Wno-array-bounds)
endif()
