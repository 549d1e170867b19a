/* debug_image.h: a copy in memory of the debug sections that name addresses, laid out as an ELF file for libdw.
 *
 * Given the real file, libdw would inflate or read every debug section whole. The image leaves out those it has no use
 * for, and its two largest read as zeros, at no cost in memory, until a part of them is loaded. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_DEBUG_IMAGE_H
#define HEAPWIRE_SERVER_SYMBOLS_DEBUG_IMAGE_H

#include "server/symbols/elf_file.h"

enum debug_section {
    DEBUG_INFO, /* Loaded in parts. */
    DEBUG_LINE, /* Loaded in parts. */
    DEBUG_ABBREV,
    DEBUG_ARANGES,
    DEBUG_STR,
    DEBUG_LINE_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_SECTION_COUNT
};

struct debug_image;

/* f must outlive the image. NULL if it cannot be read, or its byte order is not this machine's. */
struct debug_image *debug_image_open(struct elf_file *f);
void debug_image_close(struct debug_image *image); /* Accepts NULL. */

Elf *debug_image_elf(const struct debug_image *image);

/* Loads size_bytes at offset, or as many as the section has, and returns where they are. At least 16 zeros follow a
 * section. NULL if offset is outside the section or the file can no longer be read. */
uint8_t *debug_image_load(struct debug_image *image, enum debug_section section, uint64_t offset, uint64_t size_bytes);

/* The size of the record at offset, which starts with a DWARF length, with that length. 0 if it is damaged. */
uint64_t debug_image_record_size(struct debug_image *image, enum debug_section section, uint64_t offset);

#endif
