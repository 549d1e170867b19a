/* llvm_find.h: finds an llvm-symbolizer that is new enough, and the llvm-undname that came with it. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_PE_LLVM_FIND_H
#define HEAPWIRE_SERVER_SYMBOLS_PE_LLVM_FIND_H

#include <stdint.h>

#include "proto/os/files.h"

enum { LLVM_MIN_VERSION = 15 }; /* Older ones give wrong lines for inlined code in a PDB. */

/* Each may be empty. */
struct llvm_programs {
    char symbolizer[FILES_PATH_BYTES], undname[FILES_PATH_BYTES];
    char problem[512]; /* Why there is no symbolizer. */
};

/* Takes the program that HEAPWIRE_SYMBOLIZER names, or else from PATH the first of llvm-symbolizer and then each
 * llvm-symbolizer-N, newest first, that tells a good version within timeout_ms. */
void llvm_find(uint64_t timeout_ms, struct llvm_programs *out);

#endif
