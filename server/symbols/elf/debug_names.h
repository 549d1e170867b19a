/* debug_names.h: spells a C++ function's whole name from debug info, as near as it can to the demangler's spelling.
 * gcc records no linkage name for static functions, lambdas, or anything else that is local to one unit. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_DEBUG_NAMES_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_DEBUG_NAMES_H

#include "server/symbols/elf/debug_tree.h"

/* The mangled or assembler name of die or its origins, or NULL. */
const char *debug_names_linkage(const struct debug_tree *t, Dwarf_Die *die);

/* The name with its scopes and parameters, which lives in the memo. NULL if the function is not C++, has C linkage, or
 * comes from a build that left out scopes and types (-g1). */
const char *debug_names_spell(const struct debug_tree *t, Dwarf_Die *function);

#endif
