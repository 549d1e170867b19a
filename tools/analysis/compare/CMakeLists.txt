# What changed between two sessions.
heapwire_library(USES proto/base proto/estimate tools/analysis/base tools/analysis/session)
