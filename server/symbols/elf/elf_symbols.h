/* elf_symbols.h: names the addresses of ELF modules, from DWARF or their symbol tables. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_ELF_SYMBOLS_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_ELF_SYMBOLS_H

#include "server/symbols/common/format.h"

extern const struct symbols_format elf_symbols;

#endif
