# What changed between two sessions.
heapwire_library(USES proto/base tools/analysis/base tools/analysis/session)
