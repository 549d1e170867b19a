# Defines heapwire_zstd: zstd as a static library. The agent gives it workspaces, so that it never allocates.
if(HEAPWIRE_ZSTD_SOURCE)
  set(library ${HEAPWIRE_ZSTD_SOURCE}/lib)
  if(NOT EXISTS ${library}/zstd.h)
    message(FATAL_ERROR "HEAPWIRE_ZSTD_SOURCE is not zstd's source folder: it has no lib/zstd.h")
  endif()
  file(GLOB codec ${library}/common/*.c ${library}/compress/*.c ${library}/decompress/*.c)
  add_library(heapwire_zstd STATIC ${codec})
  set_target_properties(heapwire_zstd PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                                                 EXPORT_COMPILE_COMMANDS OFF)
  target_compile_definitions(heapwire_zstd PRIVATE ZSTD_DISABLE_ASM ZSTD_TRACE=0 DYNAMIC_BMI2=0 ZSTDLIB_VISIBLE=
                                                   ZSTDERRORLIB_VISIBILITY= ZSTDERRORLIB_VISIBLE=)
  target_compile_options(heapwire_zstd PRIVATE -w -g0)
  # The agent compresses only at the fastest levels, and the others take most of the time to compile.
  set_source_files_properties(${library}/compress/zstd_lazy.c ${library}/compress/zstd_opt.c
                              PROPERTIES COMPILE_DEFINITIONS ZSTD_NO_INLINE COMPILE_OPTIONS -O1)
  target_include_directories(heapwire_zstd SYSTEM PUBLIC ${library})
else()
  find_library(HEAPWIRE_ZSTD_ARCHIVE NAMES libzstd.a)
  find_path(HEAPWIRE_ZSTD_HEADERS zstd.h)
  if(NOT HEAPWIRE_ZSTD_ARCHIVE OR NOT HEAPWIRE_ZSTD_HEADERS)
    message(FATAL_ERROR "There is no static zstd library for ${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}. Install "
                        "one, or add -DHEAPWIRE_ZSTD_SOURCE=FOLDER to compile it from its source. On Debian and "
                        "Ubuntu, tools/setup/cross.sh gets that source and builds a kit.")
  endif()
  add_library(heapwire_zstd STATIC IMPORTED GLOBAL)
  set_target_properties(heapwire_zstd PROPERTIES IMPORTED_LOCATION ${HEAPWIRE_ZSTD_ARCHIVE}
                                                 INTERFACE_INCLUDE_DIRECTORIES ${HEAPWIRE_ZSTD_HEADERS})
endif()
set_property(TARGET heapwire_zstd APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS ZSTD_STATIC_LINKING_ONLY)
