# Asking about one session, and reading the answers.
heapwire_library(USES proto/base proto/os tools/analysis/base)
