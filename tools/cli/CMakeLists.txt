pkg_check_modules(POPT REQUIRED IMPORTED_TARGET popt)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

add_custom_command(
  OUTPUT pprof.pb-c.c pprof.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} -I ${CMAKE_CURRENT_SOURCE_DIR}/export pprof.proto
  DEPENDS export/pprof.proto)
add_library(heapwire_pprof STATIC pprof.pb-c.c)
target_include_directories(heapwire_pprof SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(heapwire_pprof PUBLIC heapwire_messages PkgConfig::ZLIB)

add_executable(heapwire
  command.c
  commands/check.c
  commands/counters.c
  commands/diff.c
  commands/export.c
  commands/frames.c
  commands/growth.c
  commands/info.c
  commands/list.c
  commands/run.c
  commands/serve.c
  commands/sessions.c
  commands/show.c
  commands/tags.c
  commands/sql.c
  commands/symbolize.c
  commands/titles.c
  commands/tree.c
  commands/unfreed.c
  commands/view.c
  compare/absent.c
  compare/allocators.c
  compare/caveats.c
  compare/compare.c
  compare/functions.c
  compare/merged_tree.c
  compare/pool_ids.c
  compare/source.c
  connection.c
  export/csv.c
  export/destination.c
  export/folded.c
  export/pprof.c
  export/profile.c
  gate/budget.c
  gate/budget_file.c
  gate/doubts.c
  gate/fitness.c
  gate/judge.c
  gate/measure.c
  gate/relatives.c
  gate/suppressions.c
  gate/text_file.c
  help.c
  main.c
  main_session.c
  memory.c
  options.c
  output/allocation.c
  output/answer.c
  output/change.c
  output/failures.c
  output/format.c
  output/json.c
  output/junit.c
  output/names.c
  output/plot.c
  output/progress.c
  output/run_summary.c
  output/session.c
  output/stack.c
  output/table.c
  output/terminal.c
  output/tree.c
  output/tree_fold.c
  output/tree_text.c
  output/verdict.c
  run_end.c
  selection.c
  stop_signals.c
  view/browser.c)
target_link_libraries(heapwire PRIVATE heapwire_pprof heapwire_viewer server proto_client tools_launcher_identity tools_launcher_linux PkgConfig::POPT PkgConfig::JANSSON
                                       PkgConfig::INIH)
