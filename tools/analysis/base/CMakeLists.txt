# Allocation, and numbers as text. proto_wire brings the generated messages.
heapwire_library(USES proto/base proto/os LINKS proto_wire)
