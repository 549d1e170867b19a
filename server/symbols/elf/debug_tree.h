/* debug_tree.h: moves about in the tree of debug entries, where DWARF itself only points down and forward. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_DEBUG_TREE_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_DEBUG_TREE_H

#include "server/symbols/elf/debug_units.h"

struct debug_tree {
    struct debug_units *units;
    struct memo *memo;
};

struct debug_children {
    size_t count;
    Dwarf_Die items[];
};

/* In the order of the file, and listed once. Never NULL. */
const struct debug_children *debug_tree_children(const struct debug_tree *t, Dwarf_Die *die);

/* Gives the nearest entry around die that is not a mere block. False if that is the unit's root. */
bool debug_tree_parent(const struct debug_tree *t, Dwarf_Die *die, Dwarf_Die *out);

/* Steps from a copy of a function to its definition, and on to its declaration, until an entry has the attribute, or to
 * the last if that is 0. False if none has it. */
bool debug_tree_origin_with(const struct debug_tree *t, Dwarf_Die *die, unsigned attribute, Dwarf_Die *out);

/* A text attribute of die or its origins, or NULL. */
const char *debug_tree_text(const struct debug_tree *t, Dwarf_Die *die, unsigned attribute);

#endif
