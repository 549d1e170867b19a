/* loads.h: the modules that are loaded, which the loader reports. The walk never asks the loader, whose lock the title
 * may hold in one thread while it waits for another that allocates. */
#ifndef HEAPWIRE_AGENT_WINDOWS_STACK_LOADS_H
#define HEAPWIRE_AGENT_WINDOWS_STACK_LOADS_H

#include "agent/windows/os/loader.h"

/* Hold the loader's lock for these two. A module may be added twice. */
void loads_add(const struct loaded *module);
void loads_remove(const struct loaded *module);

/* The base of the module that holds the address, or NULL. Needs no lock. */
const uint8_t *loads_base_of(uintptr_t address);

/* Writes the file name of that module, without its folder. Needs no lock either. */
void loads_name_of(uintptr_t address, char *out, size_t capacity);

#endif
