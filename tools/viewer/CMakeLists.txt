# The viewer: heapwire_viewer, which is its server with the page inside, or else a stand-in that says why there is none.
# Node.js works on a copy of the sources in the build folder, so nothing is written beside them.
set(HEAPWIRE_VIEWER ON CACHE STRING "ON builds the viewer where Node.js and its packages can be had. Or OFF, or REQUIRED")
set(server_dir ${PROJECT_SOURCE_DIR}/tools/viewer/server)

# Sets `absence` if the packages of the lock file are not there and cannot be installed.
function(install_viewer_packages)
  file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/package-lock.json wanted)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/installed-${wanted})
  if(EXISTS ${stamp} AND EXISTS ${CMAKE_CURRENT_BINARY_DIR}/node_modules/esbuild)
    return()
  endif()
  file(GLOB old_stamps ${CMAKE_CURRENT_BINARY_DIR}/installed-*)
  file(REMOVE ${stamp} ${old_stamps})
  execute_process(COMMAND ${npm_ci} --omit=dev --fetch-retries=1 WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                  RESULT_VARIABLE result OUTPUT_FILE npm.log ERROR_FILE npm.log TIMEOUT 300)
  if(result EQUAL 0)
    file(TOUCH ${stamp})
  else()
    set(absence "npm could not install its packages (see tools/viewer/npm.log in the build folder)" PARENT_SCOPE)
  endif()
endfunction()

find_program(NODE NAMES node nodejs)
find_program(NPM npm)
pkg_check_modules(MICROHTTPD QUIET IMPORTED_TARGET libmicrohttpd>=0.9.71)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
set(npm_ci ${NPM} ci --ignore-scripts --no-audit --no-fund --no-update-notifier --prefer-offline --loglevel=error)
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
else()
  configure_file(package.json package.json COPYONLY)
  configure_file(package-lock.json package-lock.json COPYONLY)
  install_viewer_packages()
endif()

if(absence AND HEAPWIRE_VIEWER STREQUAL REQUIRED)
  message(FATAL_ERROR "Cannot build the viewer: ${absence}")
elseif(absence)
  message(NOTICE "Building without the viewer: ${absence}")
  add_library(heapwire_viewer OBJECT ${server_dir}/stand_in.c)
  target_compile_definitions(heapwire_viewer PRIVATE HEAPWIRE_VIEWER_ABSENCE="${absence}")
  target_link_libraries(heapwire_viewer PUBLIC proto_client)
  return()
endif()

set(protos ${PROJECT_SOURCE_DIR}/proto/heapwire.proto ${server_dir}/comparison.proto)
set(protoc ${PROTOC_C} -I ${PROJECT_SOURCE_DIR}/proto -I ${server_dir} comparison.proto)
add_custom_command(OUTPUT comparison.pb-c.c comparison.pb-c.h COMMAND ${protoc} --c_out=. DEPENDS ${protos})

file(GLOB_RECURSE page_sources CONFIGURE_DEPENDS page/*)
add_custom_command(
  OUTPUT page.c
  COMMAND ${CMAKE_COMMAND} -E rm -rf page
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/page page
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/build.js ${CMAKE_CURRENT_SOURCE_DIR}/tsconfig.json .
  COMMAND ${protoc} --include_imports --descriptor_set_out=messages.binpb
  COMMAND ${NODE} build.js
  DEPENDS build.js tsconfig.json package-lock.json ${page_sources} ${protos}
  COMMENT "Bundling the viewer's page")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/licences.txt DESTINATION share/doc/heapwire/notices RENAME viewer.txt)

add_library(heapwire_viewer OBJECT
  comparison.pb-c.c
  page.c
  ${server_dir}/comparison.c
  ${server_dir}/loopback.c
  ${server_dir}/pairing.c
  ${server_dir}/relay.c
  ${server_dir}/server.c
  ${server_dir}/upstream.c)
target_include_directories(heapwire_viewer SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(heapwire_viewer PUBLIC proto_client PkgConfig::MICROHTTPD)
target_link_libraries(heapwire_viewer PRIVATE PkgConfig::JANSSON)
