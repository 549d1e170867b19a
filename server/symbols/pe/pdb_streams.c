/* A PDB is a row of blocks that make up numbered streams. One block lists the blocks of the directory, which holds the
 * number of streams, then each one's size, then each one's blocks. */
#include "server/symbols/pe/pdb_streams.h"

#include "proto/base/numbers.h"
#include "server/symbols/pe/pe_file.h"

#include <stdlib.h>
#include <string.h>

enum { MIN_BLOCK_BYTES = 512, MAX_BLOCK_BYTES = 32768, WORD_BYTES = 4 };

static uint64_t list_bytes(const struct pdb_streams *s, uint64_t size_bytes)
{
    return (size_bytes + s->block_bytes - 1) / s->block_bytes * WORD_BYTES;
}

static bool read_blocks(const struct pdb_streams *s, const uint8_t *list, uint64_t offset, uint8_t *out,
                        uint64_t size_bytes)
{
    for (uint64_t end = offset + size_bytes, step; offset < end; offset += step, out += step) {
        uint64_t block = pe_u32(list + offset / s->block_bytes * WORD_BYTES), within = offset % s->block_bytes;
        step = min_u64(end - offset, s->block_bytes - within);
        if (!regular_file_read(s->file, block * s->block_bytes + within, out, step)) return false;
    }
    return true;
}

static bool read_directory(struct pdb_streams *s, uint64_t size_bytes, uint64_t map_block)
{
    if (size_bytes < WORD_BYTES || size_bytes > s->file->opened_as.st_size) return false;
    uint8_t *list = regular_file_load(s->file, map_block * s->block_bytes, list_bytes(s, size_bytes));
    s->directory = malloc(size_bytes);
    bool whole = list && s->directory && read_blocks(s, list, 0, s->directory, size_bytes);
    free(list);
    uint64_t count = whole ? pe_u32(s->directory) : 0, at = (1 + count) * WORD_BYTES;
    if (!count || at > size_bytes || !(s->block_lists = calloc(count, sizeof *s->block_lists))) return false;
    /* The streams before a damaged entry can still be read. */
    while (s->count < count && at <= size_bytes) {
        s->block_lists[s->count++] = at;
        at += list_bytes(s, pdb_streams_size(s, s->count - 1));
    }
    s->count -= at > size_bytes;
    return true;
}

const char *pdb_streams_open(const struct regular_file *file, struct pdb_streams *out)
{
    static const char magic[32] = "Microsoft C/C++ MSF 7.00\r\n\032DS\0\0";
    uint8_t header[56];
    *out = (struct pdb_streams){.file = file};
    if (!regular_file_read(file, 0, header, sizeof header) || memcmp(header, magic, sizeof magic) != 0)
        return "is not a PDB of native code";
    out->block_bytes = pe_u32(header + 32);
    if (out->block_bytes < MIN_BLOCK_BYTES || out->block_bytes > MAX_BLOCK_BYTES) return "is damaged";
    if (pe_u32(header + 40) * out->block_bytes > file->opened_as.st_size) return "is cut short";
    return read_directory(out, pe_u32(header + 44), pe_u32(header + 52)) ? NULL : "is damaged";
}

void pdb_streams_close(struct pdb_streams *s)
{
    free(s->directory);
    free(s->block_lists);
}

uint32_t pdb_streams_size(const struct pdb_streams *s, uint32_t stream)
{
    uint32_t size_bytes = stream < s->count ? pe_u32(s->directory + (1 + (uint64_t)stream) * WORD_BYTES) : 0;
    return size_bytes == UINT32_MAX ? 0 : size_bytes; /* A deleted stream. */
}

static bool has_part(const struct pdb_streams *s, uint32_t stream, uint64_t offset, uint64_t size_bytes)
{
    return stream < s->count && offset + size_bytes <= pdb_streams_size(s, stream) &&
           size_bytes <= s->file->opened_as.st_size;
}

bool pdb_streams_read(const struct pdb_streams *s, uint32_t stream, uint64_t offset, void *out, uint64_t size_bytes)
{
    return has_part(s, stream, offset, size_bytes) &&
           read_blocks(s, s->directory + s->block_lists[stream], offset, out, size_bytes);
}

uint8_t *pdb_streams_load(const struct pdb_streams *s, uint32_t stream, uint64_t offset, uint64_t size_bytes)
{
    uint8_t *bytes = has_part(s, stream, offset, size_bytes) ? calloc(size_bytes + 1, 1) : NULL;
    if (!bytes || pdb_streams_read(s, stream, offset, bytes, size_bytes)) return bytes;
    free(bytes);
    return NULL;
}
