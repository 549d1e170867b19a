cmake_minimum_required(VERSION 3.18)

# The version is written once, in the public header.
set(api_header ${CMAKE_CURRENT_SOURCE_DIR}/agent/include/heapwire.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${api_header})
file(STRINGS ${api_header} version REGEX "^#define HEAPWIRE_VERSION_(MAJOR|MINOR|PATCH) [0-9]+$")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(heapwire VERSION ${version} DESCRIPTION "A live memory profiler for games and other native programs"
        LANGUAGES C)

option(HEAPWIRE_AGENT_ONLY "Build the agent without the collector and its dependencies" OFF)
option(HEAPWIRE_TESTS "Build the tests; with HEAPWIRE_AGENT_ONLY, the programs that they run on a kit" OFF)
option(HEAPWIRE_FUZZ "With the tests and clang: build the libFuzzer targets" OFF)
option(HEAPWIRE_WERROR "Treat compiler warnings as errors" OFF)
set(HEAPWIRE_SANITIZE "" CACHE STRING "Sanitizers for the collector, the CLI and the agent, such as address,undefined")
set(HEAPWIRE_PROTOBUF_C_SOURCE "" CACHE PATH "With HEAPWIRE_AGENT_ONLY: protobuf-c's source, to compile for the target")
set(HEAPWIRE_CAPSTONE_SOURCE "" CACHE PATH "Capstone's source, to compile for the target")
set(HEAPWIRE_ZSTD_SOURCE "" CACHE PATH "zstd's source, to compile for the target")
set(HEAPWIRE_MBEDTLS_SOURCE "" CACHE PATH "The source of mbedTLS 2.28, to compile for the target")
set(HEAPWIRE_SODIUM_SOURCE "" CACHE PATH "libsodium's source, to compile for the target")

if(WIN32 AND NOT HEAPWIRE_AGENT_ONLY)
  message(FATAL_ERROR "The collector runs on Linux: for Windows, turn on HEAPWIRE_AGENT_ONLY")
endif()

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree is laid out like an installed one, so the CLI finds the agent in ../lib in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(Threads REQUIRED)
if(NOT HEAPWIRE_AGENT_ONLY)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET libuv)
endif()

# What all of the project's own code is compiled with.
add_library(heapwire_options INTERFACE)
target_include_directories(heapwire_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(heapwire_options INTERFACE HEAPWIRE_VERSION="${PROJECT_VERSION}")
if(WIN32)
  target_compile_definitions(heapwire_options INTERFACE _WIN32_WINNT=0x0A00 _CRT_SECURE_NO_WARNINGS)
else()
  target_compile_definitions(heapwire_options INTERFACE _GNU_SOURCE)
endif()
if(MSVC)
  target_compile_options(heapwire_options INTERFACE /W3 /utf-8 $<$<BOOL:${HEAPWIRE_WERROR}>:/WX>
                                                    $<$<C_COMPILER_ID:MSVC>:/experimental:c11atomics>)
else()
  target_compile_options(heapwire_options INTERFACE -Wall -Wextra -Wshadow $<$<BOOL:${HEAPWIRE_WERROR}>:-Werror>)
endif()

# The same for code on the workstation.
add_library(heapwire_host_options INTERFACE)
target_link_libraries(heapwire_host_options INTERFACE heapwire_options Threads::Threads)
if(HEAPWIRE_SANITIZE)
  target_compile_options(heapwire_host_options INTERFACE -fsanitize=${HEAPWIRE_SANITIZE} -fno-sanitize-recover=all
                                                         -fno-omit-frame-pointer)
  target_link_options(heapwire_host_options INTERFACE -fsanitize=${HEAPWIRE_SANITIZE})
  # Reports need only lines, and this compiles in half the time. A Debug build has the variables too.
  target_compile_options(heapwire_host_options INTERFACE "$<$<CONFIG:RelWithDebInfo>:-Og;-g1>")
  # As clang does by itself. The tests start the command thousands of times, and some preload a library into it.
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    target_link_options(heapwire_host_options INTERFACE
      "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-static-libasan;-static-libubsan>")
  endif()
endif()

include(tools/dev/cmake/library.cmake)
include(tools/dev/cmake/agent_library.cmake)
add_subdirectory(proto)
add_subdirectory(agent)
add_subdirectory(tools/launcher)
if(NOT HEAPWIRE_AGENT_ONLY)
  add_subdirectory(schema)
  add_subdirectory(server)
  add_subdirectory(tools)
else()
  add_subdirectory(tools/demo)
endif()
include(tools/dev/cmake/install.cmake)
if(NOT WIN32)
  include(tools/dev/cmake/platforms.cmake)
endif()

if(HEAPWIRE_TESTS AND HEAPWIRE_AGENT_ONLY)
  add_subdirectory(tests/kits)
elseif(HEAPWIRE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

add_subdirectory(tools/dev/packaging)
