/* debug_lines.h: one unit's table of lines, with its sequences kept apart.
 *
 * When a linker folds identical functions, each one's sequence has the same addresses. libdw sorts their rows into one
 * list, which no longer tells whose a row is. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_DEBUG_LINES_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_DEBUG_LINES_H

#include "server/symbols/common/memo.h"
#include "server/symbols/elf/debug_section.h"

struct debug_row {
    uint64_t address;
    uint32_t file, line;
};

struct debug_lines;

/* Reads the table as far as it is sound, less the sequences below code_start, which the linker discarded. It then cuts
 * the table short after its header, so that libdw reads only the files. The result lives in memo, and is NULL if the
 * header is damaged or memory ran out. */
const struct debug_lines *debug_lines_read(struct debug_bytes table, uint64_t code_start, struct memo *memo);

struct debug_line_match {
    const struct debug_row *row;   /* Of the address. */
    const struct debug_row *first; /* Of its sequence. */
    const void *cursor;
};

/* Steps a zeroed match through the sequences that cover address, from the last in the table to the first. */
bool debug_lines_next(const struct debug_lines *lines, uint64_t address, struct debug_line_match *match);

#endif
