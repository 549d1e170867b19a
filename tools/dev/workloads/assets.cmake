# Derives names for a list of assets: a C++ interpreter that makes strings and vectors with operator new.
#   cmake -DCOUNT=20000 -P assets.cmake
function(cooked_name source out)
  get_filename_component(stem "${source}" NAME_WE)
  string(REGEX REPLACE "[^a-z0-9]+" ";" parts "${stem}")
  list(REVERSE parts)
  list(JOIN parts "_" name)
  set(${out} "cooked/${name}.pak" PARENT_SCOPE)
endfunction()

set(digest "")
foreach(i RANGE ${COUNT})
  math(EXPR level "${i} % 53")
  cooked_name("assets/level-${level}/prop-${i}-of-level-${level}.mesh" name)
  string(MD5 digest "${digest}${name}")
endforeach()
message(STATUS "${digest}")
