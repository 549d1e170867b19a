# What a user types: the values of options, a selection, a file of settings.
heapwire_library(USES proto/base proto/os proto/wire tools/analysis/base)
