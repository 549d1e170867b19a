#include "server/symbols/pe/pdb_file.h"

#include "server/symbols/pe/pdb_streams.h"

#include <stdlib.h>
#include <string.h>

/* Returns why it cannot, or NULL. */
static const char *read_id(const struct regular_file *file, uint8_t id[PE_GUID_ID_BYTES])
{
    uint8_t head[28]; /* Both streams start with a version, a word, and the age. The first goes on with the GUID. */
    struct pdb_streams streams;
    const char *why = pdb_streams_open(file, &streams);
    if (!why && !pdb_streams_read(&streams, PDB_STREAM_INFO, 0, head, sizeof head)) why = "is damaged";
    if (!why) {
        memcpy(id, head + 12, PE_GUID_BYTES);
        memcpy(id + PE_GUID_BYTES, head + 8, 4);
        /* Source indexing raises the age of the first stream, and leaves this one as the linker wrote it. */
        if (pdb_streams_read(&streams, PDB_STREAM_DBI, 0, head, sizeof head) && pe_u32(head + 8))
            memcpy(id + PE_GUID_BYTES, head + 8, 4);
    }
    pdb_streams_close(&streams);
    return why;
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
