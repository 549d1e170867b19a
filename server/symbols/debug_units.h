/* debug_units.h: finds the compilation unit of an address, and loads units as they are reached.
 *
 * A unit that is not loaded reads as zeros. So follow references only with debug_units_follow(), and never with the
 * libdw calls that do it unasked, such as dwarf_attr_integrate() and dwarf_diename(). */
#ifndef HEAPWIRE_SERVER_SYMBOLS_DEBUG_UNITS_H
#define HEAPWIRE_SERVER_SYMBOLS_DEBUG_UNITS_H

#include "server/symbols/elf_file.h"
#include "server/symbols/memo.h"
#include "server/symbols/ranges.h"

#include <elfutils/libdw.h>

struct debug_units;

/* shared is dwz's file, or NULL. All three must outlive the result, which is NULL if the debug info can't be read. */
struct debug_units *debug_units_open(struct elf_file *debug, struct elf_file *shared, struct memo *memo);
void debug_units_close(struct debug_units *u); /* Accepts NULL. */

/* Loads the unit with the code at address and gives its root entry. */
bool debug_units_find(struct debug_units *u, uint64_t address, Dwarf_Die *root);

/* The entry that holds a unit's functions: root, or with split DWARF the root in its .dwo file if that is found. */
Dwarf_Die debug_units_contents(Dwarf_Die *root);

/* Gives the entry that an attribute of die refers to. out may be die, and a failure leaves it as it was. */
bool debug_units_follow(struct debug_units *u, Dwarf_Die *die, unsigned attribute, Dwarf_Die *out);

/* Adds the code that die covers to ranges, less any that the linker discarded. Returns whether there was some. */
bool debug_units_add_code(const struct debug_units *u, Dwarf_Die *die, struct ranges *ranges, uint32_t value);

/* The whole path for die's DW_AT_decl_file or DW_AT_call_file, or NULL. */
const char *debug_units_file(struct debug_units *u, Dwarf_Die *die, unsigned attribute);

/* Sets the whole path and the line of the code at address, if root's unit knows them. */
void debug_units_line(struct debug_units *u, Dwarf_Die *root, uint64_t address, const char **file, uint32_t *line);

/* An attribute of die itself, or NULL or 0. */
const char *debug_text(Dwarf_Die *die, unsigned attribute);
uint64_t debug_number(Dwarf_Die *die, unsigned attribute);

#endif
