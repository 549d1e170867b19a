/* symbol_copy.h: copies a module's symbol table, for a collector that will not be able to open its file: a memfd, one
 * that is deleted before long, or one in another mount namespace or on another machine. */
#ifndef HEAPWIRE_AGENT_LINUX_STACK_SYMBOL_COPY_H
#define HEAPWIRE_AGENT_LINUX_STACK_SYMBOL_COPY_H

#include "agent/linux/stack/image.h"
#include "agent/linux/stack/maps.h"
#include "agent/stack/stack.h"

/* The module's .symtab if its file can still be opened, and else its .dynsym. path is what the collector is told, and
 * loaded_as the loader's name for it. The result lasts as long as the process. NULL for a library of the system, for a
 * file that an earlier load has told of, and past the limits of size. Hold the lock. */
const struct stack_symbols *symbol_copy_take(const struct image *image, const struct mapping *mapping, const char *path,
                                             const char *loaded_as);

/* Keeps the .symtab of a module that is being loaded, since its file may be gone before a stack passes through it.
 * A small file with debug info that is likely to go is kept whole. Takes the lock. */
void symbol_copy_take_ahead(const struct dl_phdr_info *module);

#endif
