/* split_find.h: finds the .dwp and .dwo files of one module's split DWARF. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_SPLIT_FIND_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_SPLIT_FIND_H

#include "server/symbols/elf/split_file.h"

struct split_finder;

/* debug_path is the file with the skeletons. Both must outlive the result, which is NULL if memory ran out. */
struct split_finder *split_finder_open(const struct symbols_request *request, const char *debug_path);
void split_finder_close(struct split_finder *f); /* Accepts NULL. */

/* Takes only a unit with the skeleton's id, which lives until the finder closes. It tries:
 *   1. NAME.dwp beside the debug file and the module, and in each of the request's dirs;
 *   2. the .dwo file where it was compiled;
 *   3. each tail of that path, in dirs and in each folder that the debug file or the module lies below, since a prefix
 *      map or a move changes the path's beginning;
 *   4. any .dwp file, and any file of that name, below dirs, within the bounds of folder_walk(). */
struct split_unit *split_finder_unit(struct split_finder *f, struct split_skeleton *skeleton, const char *dwo_name);

/* One line on the first unit that was not found, or NULL. */
const char *split_finder_problem(const struct split_finder *f);

#endif
