# The viewer: server/ serves page/, which is compiled into it. Where CMake finds that there can be no viewer, a stand-in
# says why. Only the build needs the network, so it is make_page.cmake that finds whether the packages can be had.
set(HEAPWIRE_VIEWER ON CACHE STRING
    "ON builds the viewer where Node.js and its packages can be had. Or OFF, or REQUIRED")

find_program(NODE NAMES node nodejs)
find_program(NPM npm)
pkg_check_modules(MICROHTTPD QUIET IMPORTED_TARGET libmicrohttpd>=0.9.71)
set(node_version "")
if(NODE)
  execute_process(COMMAND ${NODE} --print process.versions.node OUTPUT_VARIABLE node_version ERROR_QUIET)
endif()

set(absence "")
if(NOT HEAPWIRE_VIEWER)
  set(absence "HEAPWIRE_VIEWER is off")
elseif(NOT NPM OR NOT node_version VERSION_GREATER_EQUAL 18)
  set(absence "it needs Node.js 18 or later, with npm")
elseif(NOT MICROHTTPD_FOUND)
  set(absence "it needs libmicrohttpd 0.9.71 or later")
endif()

if(absence AND HEAPWIRE_VIEWER STREQUAL REQUIRED)
  message(FATAL_ERROR "Cannot build the viewer: ${absence}")
elseif(absence)
  message(NOTICE "Building without the viewer: ${absence}")
  add_library(tools_viewer_server STATIC server/absent.c)
  target_compile_definitions(tools_viewer_server PRIVATE HEAPWIRE_VIEWER_ABSENCE="${absence}")
  target_link_libraries(tools_viewer_server PUBLIC proto_client)
  return()
endif()

# page.made is missing for as long as the packages are, so each build tries again.
file(GLOB_RECURSE page_sources CONFIGURE_DEPENDS page/*)
set(protos ${PROJECT_SOURCE_DIR}/proto/heapwire.proto ${CMAKE_CURRENT_SOURCE_DIR}/server/comparison.proto)
add_custom_command(
  OUTPUT page.made
  BYPRODUCTS page.c
  COMMAND ${CMAKE_COMMAND} -DNODE=${NODE} -DNPM=${NPM} -DPROTOC_C=${PROTOC_C} -DHEAPWIRE_VIEWER=${HEAPWIRE_VIEWER}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/make_page.cmake
  DEPENDS make_page.cmake build.js tsconfig.json package.json package-lock.json ${page_sources} ${protos}
  COMMENT "Bundling the viewer's page"
  VERBATIM)
add_custom_target(heapwire_viewer_bundle DEPENDS page.made)
add_library(heapwire_viewer_page STATIC page.c)
add_dependencies(heapwire_viewer_page heapwire_viewer_bundle)
target_link_libraries(heapwire_viewer_page PRIVATE heapwire_options)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/licences.txt DESTINATION share/doc/heapwire/notices
        RENAME viewer.txt OPTIONAL)

add_subdirectory(server)
