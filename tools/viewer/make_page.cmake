# A step of the build, run in its tools/viewer folder. It writes page.c, which has the viewer's page or the reason why
# there is none, and page.made if it has the page. Node.js works on a copy of the sources, so nothing is written beside
# them.
set(source ${CMAKE_CURRENT_LIST_DIR})
set(here ${CMAKE_CURRENT_BINARY_DIR})

function(run)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE result)
  if(NOT result EQUAL 0)
    message(FATAL_ERROR "This failed with ${result}: ${ARGN}")
  endif()
endfunction()

file(REMOVE_RECURSE ${here}/page.made ${here}/licences.txt ${here}/page ${here}/generated)
run(${CMAKE_COMMAND} -E copy_directory ${source}/page page)
run(${CMAKE_COMMAND} -E copy ${source}/build.js ${source}/tsconfig.json ${source}/package.json
    ${source}/package-lock.json .)

file(SHA256 ${source}/package-lock.json wanted)
set(stamp ${here}/node_modules/installed-${wanted})
if(NOT EXISTS ${stamp})
  execute_process(
    COMMAND ${NPM} ci --omit=dev --ignore-scripts --no-audit --no-fund --no-update-notifier --prefer-offline
            --loglevel=error --fetch-retries=1
    RESULT_VARIABLE result OUTPUT_FILE npm.log ERROR_FILE npm.log TIMEOUT 300)
  if(NOT result EQUAL 0)
    set(absence "npm could not install its packages (see tools/viewer/npm.log in the build folder)")
    if(HEAPWIRE_VIEWER STREQUAL "REQUIRED")
      message(FATAL_ERROR "Cannot build the viewer: ${absence}")
    endif()
    message(NOTICE "Building without the viewer: ${absence}")
    file(CONFIGURE OUTPUT ${here}/page.c CONTENT [[
#include "tools/viewer/server/page.h"
const char *const page_absence = "@absence@";
const struct page_file page_files[] = {{0}};
]])
    return()
  endif()
  file(TOUCH ${stamp})
endif()

run(${PROTOC_C} -I ${source}/../../proto -I ${source}/server comparison.proto --include_imports
    --descriptor_set_out=messages.binpb)
run(${NODE} build.js)
file(TOUCH ${here}/page.made)
