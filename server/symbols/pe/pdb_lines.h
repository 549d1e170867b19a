/* pdb_lines.h: finds an address in the first of an object file's tables of lines that covers it. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_PE_PDB_LINES_H
#define HEAPWIRE_SERVER_SYMBOLS_PE_PDB_LINES_H

#include "server/symbols/common/memo.h"
#include "server/symbols/common/symbol.h"
#include "server/symbols/pe/pdb_streams.h"

struct pdb_part {
    uint32_t stream;
    uint64_t offset, size_bytes;
};

/* A PDB gives an address as a section, numbered from 1, and an offset in it. This makes one number of them. */
static inline uint64_t pdb_place(uint16_t section, uint32_t offset)
{
    return (uint64_t)section << 32 | offset;
}

/* Sets the frame's line and both its files, or clears them. The texts live in memo. */
void pdb_lines_find(const struct pdb_streams *s, struct pdb_part tables, uint64_t place, struct memo *memo,
                    struct symbol *frame);

#endif
