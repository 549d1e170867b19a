# What several commands say, as text and as JSON.
heapwire_library(
  USES proto/base proto/wire tools/analysis/base tools/analysis/compare tools/analysis/gate tools/analysis/input
       tools/analysis/session tools/cli/invocation tools/cli/write)
