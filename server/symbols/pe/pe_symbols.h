/* pe_symbols.h: names the addresses of Windows modules, from their PDBs, DWARF or exports. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_PE_PE_SYMBOLS_H
#define HEAPWIRE_SERVER_SYMBOLS_PE_PE_SYMBOLS_H

#include "server/symbols/common/format.h"

extern const struct symbols_format pe_symbols;

#endif
