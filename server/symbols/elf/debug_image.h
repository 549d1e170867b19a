/* debug_image.h: shows libdw debug sections in memory as if they were an ELF file.
 *
 * Given the real file, libdw would map it, inflate every debug section whole, and open other files by itself. An image
 * has only the sections that name addresses. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_DEBUG_IMAGE_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_DEBUG_IMAGE_H

#include "server/symbols/elf/debug_section.h"

#include <elfutils/libdw.h>

enum debug_kind {
    DEBUG_INFO,
    DEBUG_LINE,
    DEBUG_ABBREV,
    DEBUG_ARANGES,
    DEBUG_STR,
    DEBUG_LINE_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_KIND_COUNT
};

extern const char debug_kind_names[DEBUG_KIND_COUNT][24];

struct debug_image;

/* The bytes must outlive the image, and those of strings must be loaded. NULL if libdw finds no debug info in them. */
struct debug_image *debug_image_open(const struct debug_bytes sections[DEBUG_KIND_COUNT]);
void debug_image_close(struct debug_image *image); /* Accepts NULL. */

Dwarf *debug_image_dwarf(const struct debug_image *image);

/* An attribute of die itself, or NULL or 0. */
const char *debug_text(Dwarf_Die *die, unsigned attribute);
uint64_t debug_number(Dwarf_Die *die, unsigned attribute);

#endif
