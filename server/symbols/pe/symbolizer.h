/* symbolizer.h: has LLVM's programs read the debug info of Windows modules, and demangle MSVC's names.
 *
 * One pair of processes serves all the modules of a session. Each is started on first use and again after a crash, and
 * has HEAPWIRE_SYMBOLIZER_TIMEOUT for an answer. So a bad file costs neither the collector nor the other modules. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_PE_SYMBOLIZER_H
#define HEAPWIRE_SERVER_SYMBOLS_PE_SYMBOLIZER_H

#include "server/symbols/common/memo.h"
#include "server/symbols/common/symbol.h"

/* No helper program runs until it is needed. Open returns NULL if memory ran out. The helpers know files by descriptor,
 * so close no module while others of its symbolizer are still in use. */
struct symbolizer *symbolizer_open(void);
void symbolizer_close(struct symbolizer *s); /* Accepts NULL. */

/* One image to ask about. Zero it and set fd, which must stay open as long as the symbolizer is in use. */
struct symbolizer_input {
    int fd;
    int crash_count;
    bool given_up;
    char problem[600]; /* The first thing that went wrong, or empty. */
};

/* As symbols_lookup(), but with names as the file has them, and perhaps only the nearest name where a PDB has no line.
 * The strings are from memo_share_text(). */
size_t symbolizer_lookup(struct symbolizer *s, struct symbolizer_input *input, uint32_t rva, struct memo *memo,
                         struct symbol out[SYMBOLS_MAX_INLINE_DEPTH]);

/* As demangle(), for MSVC's names too. */
const char *symbolizer_demangle(struct symbolizer *s, struct memo *memo, const char *name);

#endif
