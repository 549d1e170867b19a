# The commands, and table.c, which lists them.
heapwire_library(
  USES proto/base proto/os proto/wire server tools/analysis/base tools/analysis/compare tools/analysis/export
       tools/analysis/gate tools/analysis/session tools/cli/invocation tools/cli/output tools/cli/recording
       tools/cli/write tools/launcher/identity tools/launcher/linux tools/launcher/linux/attach tools/viewer/server)
