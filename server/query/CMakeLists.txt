add_library(heapwire_query STATIC
  answer.c
  answer_allocations.c
  answer_copy.c answer_counters.c
  answer_failures.c
  answer_frames.c
  answer_growth.c
  answer_info.c
  answer_process.c
  answer_show.c
  answer_tags.c
  answer_tree.c
  answer_unfreed.c
  contents.c
  filter.c
  history.c
  moments.c
  names.c
  query.c
  rows.c
  scan.c
  selection.c
  survivors_replay.c
  tags.c
  totals.c
  trends.c
  unfreed.c
  view.c
  warnings.c)
target_link_libraries(heapwire_query PUBLIC heapwire_store)
