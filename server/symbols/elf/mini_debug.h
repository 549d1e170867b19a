/* mini_debug.h: unpacks .gnu_debugdata, a small ELF file with the symbols that a stripped module does not export. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_ELF_MINI_DEBUG_H
#define HEAPWIRE_SERVER_SYMBOLS_ELF_MINI_DEBUG_H

#include "server/symbols/elf/elf_file.h"

struct mini_debug {
    Elf *elf;
    char *bytes;
};

/* False if f has no such section or it is damaged. Close *out either way. */
bool mini_debug_open(struct elf_file *f, struct mini_debug *out);
void mini_debug_close(struct mini_debug *m);

#endif
