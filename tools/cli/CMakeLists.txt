foreach(folder invocation commands recording output write manual)
  add_subdirectory(${folder})
endforeach()

# As heapwire_library(), for a folder whose files each have a main().
function(cli_programs)
  cmake_parse_arguments(PROGRAM "" "" USES ${ARGN})
  list(TRANSFORM PROGRAM_USES REPLACE / _)
  add_executable(heapwire main.c)
  add_executable(make_manual make_manual.c)
  set_target_properties(make_manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(heapwire PRIVATE ${PROGRAM_USES})
  target_link_libraries(make_manual PRIVATE ${PROGRAM_USES})
endfunction()
cli_programs(USES proto/os proto/recording tools/analysis/base tools/cli/commands tools/cli/invocation tools/cli/manual)

# manual_file(FORMAT FOLDER NAME): makes share/FOLDER/NAME from the table of commands and manual/fixed.FORMAT.
string(TIMESTAMP today %Y-%m-%d UTC)
function(manual_file format folder name)
  set(fixed ${CMAKE_CURRENT_SOURCE_DIR}/manual/fixed.${format})
  set(file ${PROJECT_BINARY_DIR}/share/${folder}/${name})
  add_custom_command(
    OUTPUT ${file}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/share/${folder}
    COMMAND make_manual ${format} ${today} > generated.${format}
    COMMAND ${CMAKE_COMMAND} -E cat generated.${format} ${fixed} > ${file}
    DEPENDS make_manual ${fixed})
  install(FILES ${file} DESTINATION share/${folder})
  set(manual_files ${manual_files} ${file} PARENT_SCOPE)
endfunction()

manual_file(roff man/man1 heapwire.1)
manual_file(bash bash-completion/completions heapwire)
manual_file(fish fish/vendor_completions.d heapwire.fish)
manual_file(zsh zsh/site-functions _heapwire)
# Under /usr, Debian's zsh looks only here.
install(FILES ${PROJECT_BINARY_DIR}/share/zsh/site-functions/_heapwire DESTINATION share/zsh/vendor-completions)
add_custom_target(heapwire_manual ALL DEPENDS ${manual_files})
