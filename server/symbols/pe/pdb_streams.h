/* pdb_streams.h: reads any part of a PDB's numbered streams. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_PE_PDB_STREAMS_H
#define HEAPWIRE_SERVER_SYMBOLS_PE_PDB_STREAMS_H

#include "server/symbols/common/regular_file.h"

enum { PDB_STREAM_INFO = 1, PDB_STREAM_DBI = 3 };

struct pdb_streams {
    const struct regular_file *file;
    uint64_t block_bytes;
    uint32_t count;
    uint8_t *directory;
    uint64_t *block_lists; /* Per stream, where its blocks are listed in the directory. */
};

/* Returns a static phrase for why it cannot, such as "is damaged", or NULL. Close *out either way. */
const char *pdb_streams_open(const struct regular_file *file, struct pdb_streams *out);
void pdb_streams_close(struct pdb_streams *s);

uint32_t pdb_streams_size(const struct pdb_streams *s, uint32_t stream); /* 0 if there is no such stream. */

/* Reads all of the bytes, or fails. */
bool pdb_streams_read(const struct pdb_streams *s, uint32_t stream, uint64_t offset, void *out, uint64_t size_bytes);

/* The same into memory that the caller frees, with a zero after the bytes. NULL on failure. */
uint8_t *pdb_streams_load(const struct pdb_streams *s, uint32_t stream, uint64_t offset, uint64_t size_bytes);

#endif
