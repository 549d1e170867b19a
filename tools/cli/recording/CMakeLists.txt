# The options of `run` and `attach`, and what they do once a recording has ended.
heapwire_library(
  USES proto/base proto/client proto/os proto/recording proto/wire tools/analysis/base tools/analysis/session
       tools/cli/invocation tools/cli/output tools/launcher/identity tools/launcher/linux)
