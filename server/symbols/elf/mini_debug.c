#include "server/symbols/elf/mini_debug.h"

#include <lzma.h>
#include <stdlib.h>

enum { FIRST_BYTES = 64 << 10, MAX_BYTES = 1 << 30 };

/* Returns the size, or 0. */
static size_t unpack(const uint8_t *packed, size_t packed_bytes, char **out)
{
    lzma_stream stream = {.next_in = packed, .avail_in = packed_bytes};
    lzma_ret result = lzma_stream_decoder(&stream, MAX_BYTES, 0);
    for (size_t capacity = FIRST_BYTES; result == LZMA_OK && capacity <= MAX_BYTES; capacity *= 2) {
        char *grown = realloc(*out, capacity);
        if (!grown) break;
        *out = grown;
        stream.next_out = (uint8_t *)grown + stream.total_out;
        stream.avail_out = capacity - stream.total_out;
        result = lzma_code(&stream, LZMA_FINISH);
    }
    size_t size_bytes = result == LZMA_STREAM_END ? stream.total_out : 0;
    lzma_end(&stream);
    return size_bytes;
}

bool mini_debug_open(struct elf_file *f, struct mini_debug *out)
{
    *out = (struct mini_debug){0};
    GElf_Shdr header;
    if (!elf_file_section(f, ".gnu_debugdata", &header)) return false;
    uint8_t *packed = regular_file_load(&f->disk, header.sh_offset, header.sh_size);
    size_t size_bytes = packed ? unpack(packed, header.sh_size, &out->bytes) : 0;
    free(packed);
    if (size_bytes) out->elf = elf_memory(out->bytes, size_bytes);
    return out->elf && elf_kind(out->elf) == ELF_K_ELF;
}

void mini_debug_close(struct mini_debug *m)
{
    elf_end(m->elf);
    free(m->bytes);
}
