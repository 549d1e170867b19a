/* pe.h: reads the headers of a 64-bit module that the loader has mapped. Any thread may call these. */
#ifndef HEAPWIRE_AGENT_WINDOWS_OS_PE_H
#define HEAPWIRE_AGENT_WINDOWS_OS_PE_H

#include <stdint.h>

#include "agent/windows/os/nt.h"

/* What a DLL that holds the agent exports: a pointer to its struct api if it is the copy that records, or NULL. */
#define PE_AGENT_EXPORT "heapwire_shared_agent"

enum { PE_MAX_BUILD_ID_BYTES = 20 };

size_t pe_size_bytes(const uint8_t *base); /* 0 for a module that is not 64-bit, of which nothing else may be asked. */

/* One of IMAGE_DIRECTORY_ENTRY_*, or NULL. */
const void *pe_directory(const uint8_t *base, unsigned index, size_t *size_bytes);

/* The address of an export. 0 if there is none, or it is forwarded to another module. */
uintptr_t pe_export(const uint8_t *base, const char *name);

/* The entry in .pdata whose range holds the address, or NULL. */
const RUNTIME_FUNCTION *pe_function(const uint8_t *base, uintptr_t address);

/* The GUID and age that name its PDB, or without those its time stamp and size. Returns the number of bytes. */
size_t pe_build_id(const uint8_t *base, uint8_t out[PE_MAX_BUILD_ID_BYTES]);

#endif
