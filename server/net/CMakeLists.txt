heapwire_library(USES proto/os proto/wire server/sessions/requests server/sessions/titles)
