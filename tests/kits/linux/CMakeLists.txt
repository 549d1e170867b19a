# The workstation's own test programs, built for Arm. The x86-64 kit runs those of the workstation's build.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  return()
endif()

set(stack ${PROJECT_SOURCE_DIR}/tests/agent/stack)
set(titles ${PROJECT_SOURCE_DIR}/tests/agent/titles)
set(CMAKE_CXX_STANDARD 17)
link_libraries(heapwire_options Threads::Threads ${CMAKE_DL_LIBS})

# kit_program(NAME SOURCE OPTION...)
function(kit_program name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O2 -g ${ARGN})
endfunction()

kit_program(churn ${PROJECT_SOURCE_DIR}/tools/dev/workloads/churn.c -fomit-frame-pointer)
kit_program(kit_pages pages.c -fno-optimize-sibling-calls -fno-ipa-cp)
foreach(source endings.c manners.c operators.cc outage.c threads.c)
  get_filename_component(name ${source} NAME_WE)
  kit_program(agent_${name} ${titles}/${source} -fno-builtin -fno-optimize-sibling-calls -fomit-frame-pointer)
endforeach()
# Binding a function at its first call would overflow the title's small fibers.
target_link_options(agent_manners PRIVATE LINKER:-z,now)
target_link_libraries(agent_outage PRIVATE heapwire_agent)

add_library(stack_compare MODULE ${stack}/compare.c ${stack}/pages.c)
add_library(stack_compare_old_glibc MODULE ${stack}/compare.c ${stack}/pages.c ${stack}/old_glibc.c)
target_link_options(stack_compare_old_glibc PRIVATE LINKER:--wrap=dlsym)
foreach(library stack_compare stack_compare_old_glibc)
  set_target_properties(${library} PROPERTIES C_VISIBILITY_PRESET hidden)
  target_link_libraries(${library} PRIVATE heapwire_stack)
  target_link_options(${library} PRIVATE LINKER:-z,now)
endforeach()

set(fewer -DDESCENTS=700)
kit_program(stack_subject ${stack}/subject.c ${fewer} -fomit-frame-pointer)
kit_program(stack_subject_fp ${stack}/subject.c ${fewer} -fno-omit-frame-pointer -DHAS_FRAME_POINTERS)
kit_program(stack_subject_signed ${stack}/subject.c ${fewer} -fomit-frame-pointer -mbranch-protection=pac-ret+leaf)

# Clang lays frames out the other way up, and lld maps a small file's first page more than once.
find_program(CLANG clang REQUIRED)
set(subject ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stack_subject_clang)
add_custom_command(
  OUTPUT ${subject}
  COMMAND ${CLANG} --target=aarch64-linux-gnu -fuse-ld=lld -O2 -D_GNU_SOURCE ${fewer} -I${PROJECT_SOURCE_DIR} -pthread
          -fomit-frame-pointer -mbranch-protection=pac-ret+b-key ${stack}/subject.c -ldl -o ${subject}
  DEPENDS ${stack}/subject.c ${stack}/machine.h ${stack}/generated.h VERBATIM)
foreach(frame_bytes 32 80)
  set(file ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libstack_plugin_${frame_bytes}.so)
  add_custom_command(
    OUTPUT ${file}
    COMMAND ${CLANG} --target=aarch64-linux-gnu -fuse-ld=lld -O2 -shared -fPIC -fomit-frame-pointer
            -DPLUGIN_FRAME_BYTES=${frame_bytes} ${stack}/plugin.c -o ${file}
    DEPENDS ${stack}/plugin.c VERBATIM)
  list(APPEND plugins ${file})
endforeach()
add_custom_target(built_by_clang ALL DEPENDS ${subject} ${plugins})
