/* pe_find.h: finds the files on this machine that hold a Windows module's symbols. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_PE_PE_FIND_H
#define HEAPWIRE_SERVER_SYMBOLS_PE_PE_FIND_H

#include "server/symbols/common/symbol.h"
#include "server/symbols/pe/pdb_file.h"

/* Either may be NULL. */
struct pe_files {
    struct pe_file *image;
    struct pdb_file *pdb;
    char problem[1024]; /* As symbols_problem(), or empty. */
};

/* Takes only files with the module's id, and only from below dirs. The module's path, and the PDB's path in an image,
 * give no more than a name to compare, in any letter case. It tries:
 *   1. in each of dirs, the image as NAME or NAME/ANY/NAME;
 *   2. in each of dirs, the PDB as NAME or NAME/GUIDAGE/NAME, by the image's word or else as MODULE.pdb;
 *   3. any file below dirs with that name or a usual ending, within the bounds of folder_walk().
 * In a symbol store of two tiers, the first two look below the first two letters of NAME. */
void pe_find(const struct symbols_request *request, struct pe_files *out);

void pe_files_close(struct pe_files *files);

#endif
