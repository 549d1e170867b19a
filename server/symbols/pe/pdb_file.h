/* pdb_file.h: an open PDB, read just far enough to tell which build it is of. llvm-symbolizer does not check that. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_PE_PDB_FILE_H
#define HEAPWIRE_SERVER_SYMBOLS_PE_PDB_FILE_H

#include "server/symbols/pe/pe_file.h"

struct pdb_file {
    struct regular_file disk;
    uint8_t id[PE_GUID_ID_BYTES]; /* As in its image's RSDS record. */
};

/* NULL with *why set to a static phrase if path is not a regular file that holds a whole PDB. */
struct pdb_file *pdb_file_open(const char *path, const char **why);
void pdb_file_close(struct pdb_file *f); /* Accepts NULL. */

bool pdb_file_unchanged(struct pdb_file *f);

#endif
