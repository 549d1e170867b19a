/* pe_stand_in.h: images made in memory for llvm-symbolizer.
 *
 * It takes a PDB only by way of an image, and opens whatever path that image names. It also puts the nearest COFF
 * symbol or export in place of the name that DWARF has. A stand-in leads it to just the debug info that has been
 * checked, and needs no real image for a PDB. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_PE_PE_STAND_IN_H
#define HEAPWIRE_SERVER_SYMBOLS_PE_PE_STAND_IN_H

#include "server/symbols/pe/pe_file.h"

/* Both return a descriptor that the caller closes, or a negative number. */

/* An image that has nothing but the path of a PDB. */
int pe_stand_in_for_pdb(const char *pdb_path);

/* A copy of f without its symbols, its exports and its PDB's path. */
int pe_stand_in_for_dwarf(const struct pe_file *f);

#endif
