# GCC 12 takes mingw-w64's NtCurrentTeb() for a read through a null pointer.
set(teb_options $<$<C_COMPILER_ID:GNU>:-Wno-array-bounds>)

# Each uses only those before it.
foreach(folder launch os code stack sender snapshot hooks)
  add_subdirectory(${folder})
endforeach()
heapwire_agent_library(
  USES agent/base agent/record agent/send agent/windows/hooks agent/windows/launch agent/windows/os
       agent/windows/sender agent/windows/snapshot)

# The whole agent, with its DllMain and its exports. A DLL that links this is a copy of it.
heapwire_agent_objects(objects objects agent_windows)
add_library(heapwire_whole_agent INTERFACE)
target_sources(heapwire_whole_agent INTERFACE ${objects})
target_link_libraries(heapwire_whole_agent INTERFACE heapwire_capstone heapwire_messages heapwire_protobuf_c heapwire_zstd
                                                     heapwire_mbedtls heapwire_sodium advapi32 ws2_32)

add_subdirectory(pix)

# heapwire.dll. Its import library has the name that MSVC's linker looks for, which mingw's takes too.
add_library(heapwire_agent SHARED)
target_link_libraries(heapwire_agent PRIVATE heapwire_whole_agent)
target_include_directories(heapwire_agent INTERFACE ${PROJECT_SOURCE_DIR}/agent/include)
set_target_properties(heapwire_agent PROPERTIES OUTPUT_NAME heapwire PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)

# GNU ld writes import libraries in a form of its own, and Microsoft's linker expects this one. mingw's reads both.
if(MINGW)
  find_program(LLVM_DLLTOOL llvm-dlltool REQUIRED)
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
