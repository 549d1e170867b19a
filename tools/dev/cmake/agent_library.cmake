# The folders whose code runs on a kit: the agent's and its launcher's.

if(WIN32)
  set(heapwire_port windows)
else()
  set(heapwire_port linux)
endif()

# What all of it is compiled with. Binding a function at its first call takes more stack than a small fiber has, hence
# -fno-plt.
add_library(heapwire_port_options INTERFACE)
target_link_libraries(heapwire_port_options INTERFACE heapwire_options heapwire_messages)
target_include_directories(heapwire_port_options INTERFACE ${PROJECT_SOURCE_DIR}/agent/${heapwire_port})
if(NOT WIN32)
  target_compile_options(heapwire_port_options INTERFACE -fno-plt)
endif()

# What the files that ship are also compiled with. They replace malloc and go into any title, so they can have no
# sanitizer's runtime. UndefinedBehaviorSanitizer needs none if a finding is a trap, which ends the title with SIGILL.
add_library(heapwire_kit_options INTERFACE)
if(HEAPWIRE_SANITIZE MATCHES undefined)
  target_compile_options(heapwire_kit_options INTERFACE -fsanitize=undefined -fsanitize-undefined-trap-on-error)
endif()

# heapwire_agent_library([USES folder...] [OPTIONS flag...] [FILE name.c] [FOR_COMMAND])
#
# Makes the OBJECT library FOLDER_objects, such as agent_record_objects, of every .c file in the folder. With
# HEAPWIRE_SANITIZE there is FOLDER_sanitized too, which is compiled as the collector is, and only on demand.
# USES is as for heapwire_library(). Of proto/, a kit takes tls/, and otherwise only what the headers define.
#
# FILE makes FOLDER_name_objects of that file alone. FOR_COMMAND adds the ordinary library FOLDER, for `heapwire`.
function(heapwire_agent_library)
  cmake_parse_arguments(LIBRARY FOR_COMMAND FILE "USES;OPTIONS" ${ARGN})
  heapwire_folder(target sources)
  if(LIBRARY_FILE)
    get_filename_component(name ${LIBRARY_FILE} NAME_WE)
    set(target ${target}_${name})
    set(sources ${LIBRARY_FILE})
  endif()
  # A file that is named after a processor is compiled only for that one.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    list(FILTER sources EXCLUDE REGEX "_x86_64[.]c$")
  else()
    list(FILTER sources EXCLUDE REGEX "_aarch64[.]c$")
  endif()
  list(TRANSFORM LIBRARY_USES REPLACE / _)
  set_property(GLOBAL PROPERTY ${target}_uses ${LIBRARY_USES})

  set(form objects)
  heapwire_compile_as(${target}_${form} heapwire_kit_options)
  if(HEAPWIRE_SANITIZE)
    set(form sanitized)
    heapwire_compile_as(${target}_${form} heapwire_host_options)
  endif()

  if(LIBRARY_FOR_COMMAND AND NOT HEAPWIRE_AGENT_ONLY)
    add_library(${target} STATIC $<TARGET_OBJECTS:${target}_${form}>)
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
    target_link_libraries(${target} PUBLIC heapwire_host_options ${LIBRARY_USES})
  endif()
endfunction()

macro(heapwire_compile_as name options)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_compile_options(${name} PRIVATE ${LIBRARY_OPTIONS})
  target_link_libraries(${name} PRIVATE heapwire_port_options ${options})
endmacro()

# heapwire_agent_objects(VARIABLE objects|sanitized NAME...)
#
# Gives the object files of these libraries and of all that they use. Each comes after those that it uses, and so its
# constructors run after theirs.
function(heapwire_agent_objects variable form)
  set(objects "")
  foreach(library ${ARGN})
    if(TARGET ${library}_${form})
      get_property(uses GLOBAL PROPERTY ${library}_uses)
      heapwire_agent_objects(used ${form} ${uses})
      list(APPEND objects ${used} $<TARGET_OBJECTS:${library}_${form}>)
    endif()
  endforeach()
  list(REMOVE_DUPLICATES objects)
  set(${variable} ${objects} PARENT_SCOPE)
endfunction()
