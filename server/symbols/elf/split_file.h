/* split_file.h: reads the units of split DWARF from a .dwo file, or from a .dwp package of many.
 *
 * libdw would open such a file itself and map it, finds it only where it was compiled, and in version 0.188 reads no
 * package. So each unit becomes an image of its own, with what it needs from its skeleton. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_SPLIT_FILE_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_SPLIT_FILE_H

#include "server/symbols/elf/debug_image.h"

/* The part of a unit that stays in the module's debug info. */
struct split_skeleton {
    Dwarf_Die root;
    uint64_t id;
    struct debug_bytes addresses, ranges; /* The module's whole sections. */
};

struct split_unit {
    struct split_unit *next; /* Of its file. */
    struct debug_image *image;
    Dwarf_Die root, skeleton;
    struct debug_bytes ranges; /* The section that its range lists are in. */
    uint64_t ranges_base, base_address;
};

struct split_file;

/* NULL with *why set to a static phrase, such as "is missing". */
struct split_file *split_file_open(const char *path, const char **why);
void split_file_close(struct split_file *f); /* Accepts NULL. */

/* The skeleton's unit, which lives until the file closes. NULL if the file has none with its id. */
struct split_unit *split_file_unit(struct split_file *f, struct split_skeleton *skeleton);

/* As dwarf_ranges(), for an entry of the unit. */
ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, ptrdiff_t offset, Dwarf_Addr *base,
                            Dwarf_Addr *start, Dwarf_Addr *end);

#endif
