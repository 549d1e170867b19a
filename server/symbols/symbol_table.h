/* symbol_table.h: the functions in an ELF file's .symtab or .dynsym, by address. Names are as the linker has them. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_SYMBOL_TABLE_H
#define HEAPWIRE_SERVER_SYMBOLS_SYMBOL_TABLE_H

#include "server/symbols/elf_file.h"

struct symbol_table;

/* f must outlive the table. NULL if it has none that can be read. */
struct symbol_table *symbol_table_open(struct elf_file *f);
void symbol_table_close(struct symbol_table *t); /* Accepts NULL, as do the others. */

/* The most public name of the function whose own extent holds address, or NULL. */
const char *symbol_table_find(const struct symbol_table *t, uint64_t address);

/* A more public name for the C function called name, such as strdup for __strdup, or NULL. */
const char *symbol_table_public_name(const struct symbol_table *t, const char *name);

#endif
