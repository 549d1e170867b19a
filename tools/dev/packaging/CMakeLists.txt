# What CPack needs to turn the install rules into tools/package's archives. Come here last.
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
set(machine ${system}-${CMAKE_SYSTEM_PROCESSOR})

# The files that only a package has. They are laid out in this folder as they will be there.
set(extras ${CMAKE_CURRENT_BINARY_DIR}/extras)
file(REMOVE_RECURSE ${extras})
set(CPACK_HEAPWIRE_EXTRAS ${extras})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/before_packing.cmake)

# notice(NAME FILE): the licence of code that is linked in.
function(notice name file)
  if(EXISTS ${file})
    configure_file(${file} ${extras}/share/doc/heapwire/notices/${name}.txt COPYONLY)
  else()
    set(CPACK_HEAPWIRE_MISSING_NOTICES ${CPACK_HEAPWIRE_MISSING_NOTICES} ${file} PARENT_SCOPE)
  endif()
endfunction()

if(HEAPWIRE_PROTOBUF_C_SOURCE)
  notice(protobuf-c ${HEAPWIRE_PROTOBUF_C_SOURCE}/LICENSE)
else()
  notice(protobuf-c /usr/share/doc/libprotobuf-c-dev/copyright)
endif()
if(HEAPWIRE_CAPSTONE_SOURCE)
  notice(capstone ${HEAPWIRE_CAPSTONE_SOURCE}/LICENSE.TXT)
  notice(capstone-llvm ${HEAPWIRE_CAPSTONE_SOURCE}/LICENSE_LLVM.TXT)
else()
  notice(capstone /usr/share/doc/libcapstone-dev/copyright)
endif()
if(HEAPWIRE_ZSTD_SOURCE)
  notice(zstd ${HEAPWIRE_ZSTD_SOURCE}/LICENSE)
else()
  notice(zstd /usr/share/doc/libzstd-dev/copyright)
endif()
if(MINGW)
  notice(mingw-w64 /usr/share/doc/mingw-w64-common/copyright)
endif()

if(HEAPWIRE_AGENT_ONLY)
  set(CPACK_PACKAGE_FILE_NAME heapwire-kit-${machine})
  if(WIN32)
    set(CPACK_GENERATOR ZIP)
    configure_file(windows-kit.txt ${extras}/README.txt @ONLY NEWLINE_STYLE CRLF)
  else()
    set(CPACK_GENERATOR TGZ)
    configure_file(linux-kit.txt ${extras}/README.txt @ONLY)
  endif()
else()
  notice(libiberty /usr/share/doc/libiberty-dev/copyright)
  configure_file(${PROJECT_SOURCE_DIR}/LICENSE ${extras}/share/doc/heapwire/copyright COPYONLY)
  set(CPACK_PACKAGE_FILE_NAME heapwire-${PROJECT_VERSION}-${machine})
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The heapwire authors")
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # For the symbols of Windows titles, and for DEBUGINFOD_URLS. That library is loaded only when it is needed.
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "llvm (>= 1:15) | llvm-15, libdebuginfod1")
  string(JOIN "\n" CPACK_DEBIAN_PACKAGE_DESCRIPTION
         "heapwire records every allocation and free with its time, thread and call"
         "stack, and tells for any range of time who allocated and what was never freed."
         "This package has the collector, the command, and the agent for this machine.")
endif()

set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                WORLD_READ WORLD_EXECUTE)
include(CPack)
