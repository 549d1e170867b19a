/* dynamic.h: reads the table of dynamic symbols of a loaded ELF file, without the loader's help. */
#ifndef HEAPWIRE_AGENT_LINUX_STACK_DYNAMIC_H
#define HEAPWIRE_AGENT_LINUX_STACK_DYNAMIC_H

#include <link.h>

#include "agent/linux/stack/image.h"

struct dynamic_symbols {
    const ElfW(Sym) * entries;
    const char *names;
    size_t count, names_bytes;
    const uint32_t *gnu_hash; /* NULL if the file has none. */
};

/* The count is 0 if they cannot be read. */
struct dynamic_symbols dynamic_symbols_of(const struct image *image);

/* The export or import of that name, or NULL. */
const ElfW(Sym) * dynamic_symbols_find(const struct dynamic_symbols *symbols, const char *name);

#endif
