/* A PDB is a row of blocks that make up numbered streams. One block lists the blocks of the directory, which holds the
 * number of streams, then each one's size, then each one's blocks. */
#include "server/symbols/pdb_file.h"

#include <stdlib.h>
#include <string.h>

enum {
    STREAM_INFO = 1,
    STREAM_DBI = 3,
    MIN_BLOCK_BYTES = 512,
    MAX_BLOCK_BYTES = 32768,
    STREAM_HEAD_BYTES =
        28, /* Both streams start with a version, a word, and the age. The first goes on with the GUID. */
};

struct layout {
    const struct regular_file *file;
    uint64_t block_bytes, directory_bytes, map_block;
};

static bool directory_word(const struct layout *l, uint64_t index, uint32_t *out)
{
    uint8_t word[4];
    uint64_t at = index * sizeof word;
    if (at + sizeof word > l->directory_bytes ||
        !regular_file_read(l->file, l->map_block * l->block_bytes + at / l->block_bytes * sizeof word, word,
                           sizeof word) ||
        !regular_file_read(l->file, pe_u32(word) * l->block_bytes + at % l->block_bytes, word, sizeof word))
        return false;
    *out = pe_u32(word);
    return true;
}

static bool read_stream_head(const struct layout *l, uint32_t stream, uint8_t out[STREAM_HEAD_BYTES])
{
    uint32_t stream_count, size_bytes = 0, block;
    if (!directory_word(l, 0, &stream_count) || stream >= stream_count) return false;
    uint64_t first_block_index = 1 + (uint64_t)stream_count;
    for (uint32_t i = 0; i <= stream; i++) {
        first_block_index += (size_bytes + l->block_bytes - 1) / l->block_bytes;
        if (!directory_word(l, 1 + i, &size_bytes)) return false;
        if (size_bytes == UINT32_MAX) size_bytes = 0; /* A deleted stream. */
    }
    return size_bytes >= STREAM_HEAD_BYTES && directory_word(l, first_block_index, &block) &&
           regular_file_read(l->file, block * l->block_bytes, out, STREAM_HEAD_BYTES);
}

/* Returns why it cannot, or NULL. */
static const char *read_id(const struct regular_file *file, uint8_t id[PE_GUID_ID_BYTES])
{
    static const char magic[32] = "Microsoft C/C++ MSF 7.00\r\n\032DS\0\0";
    uint8_t header[56], head[STREAM_HEAD_BYTES];
    if (!regular_file_read(file, 0, header, sizeof header) || memcmp(header, magic, sizeof magic) != 0)
        return "is not a PDB of native code";
    struct layout l = {file, pe_u32(header + 32), pe_u32(header + 44), pe_u32(header + 52)};
    if (l.block_bytes < MIN_BLOCK_BYTES || l.block_bytes > MAX_BLOCK_BYTES) return "is damaged";
    if (pe_u32(header + 40) * l.block_bytes > (uint64_t)file->opened_as.st_size) return "is cut short";
    if (!read_stream_head(&l, STREAM_INFO, head)) return "is damaged";
    memcpy(id, head + 12, PE_GUID_BYTES);
    memcpy(id + PE_GUID_BYTES, head + 8, 4);
    /* Source indexing raises the age of the first stream, and leaves this one as the linker wrote it. */
    if (read_stream_head(&l, STREAM_DBI, head) && pe_u32(head + 8)) memcpy(id + PE_GUID_BYTES, head + 8, 4);
    return NULL;
}

struct pdb_file *pdb_file_open(const char *path, const char **why)
{
    *why = "cannot be read";
    struct pdb_file *f = calloc(1, sizeof *f);
    if (!f) return NULL;
    if (regular_file_open(&f->disk, path, why)) *why = read_id(&f->disk, f->id);
    if (!*why) return f;
    pdb_file_close(f);
    return NULL;
}

void pdb_file_close(struct pdb_file *f)
{
    if (!f) return;
    regular_file_close(&f->disk);
    free(f);
}

static bool still_has_its_id(const void *file)
{
    const struct pdb_file *f = file;
    uint8_t id[PE_GUID_ID_BYTES];
    return !read_id(&f->disk, id) && memcmp(id, f->id, sizeof id) == 0;
}

bool pdb_file_unchanged(struct pdb_file *f)
{
    return regular_file_unchanged(&f->disk, still_has_its_id, f);
}
