# Allocation, and numbers as text. proto_wire brings the generated messages.
heapwire_library(USES proto/base LINKS proto_wire)
