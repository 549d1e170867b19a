# The man page and the shells' completion. Only the build runs this, through ../make_manual.c.
heapwire_library(USES proto/base tools/analysis/base tools/cli/invocation)
