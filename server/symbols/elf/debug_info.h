/* debug_info.h: names an address from DWARF, with the functions inlined there and their files and lines. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_DEBUG_INFO_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_DEBUG_INFO_H

#include "server/symbols/common/memo.h"
#include "server/symbols/common/symbol.h"
#include "server/symbols/elf/elf_find.h"
#include "server/symbols/elf/symbol_table.h"

struct debug_info;

/* table may be NULL. All must outlive the result, which is NULL if files->debug can't be read. */
struct debug_info *debug_info_open(const struct symbols_request *request, const struct elf_files *files,
                                   const struct symbol_table *table, struct memo *memo);
void debug_info_close(struct debug_info *d); /* Accepts NULL. */

/* As symbols_lookup(). The table names a function that has lines and no entry of its own. */
size_t debug_info_lookup(struct debug_info *d, uint64_t address, struct symbol out[SYMBOLS_MAX_INLINE_DEPTH]);

/* One line on what the lookups so far have had to do without, or NULL. */
const char *debug_info_problem(const struct debug_info *d);

#endif
