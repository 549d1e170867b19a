#include "server/symbols/pe/pdb_lines.h"

#include "proto/base/numbers.h"
#include "server/symbols/pe/pe_file.h"

#include <stdlib.h>
#include <string.h>

enum {
    SUBSECTION_LINES = 0xf2,
    SUBSECTION_FILES = 0xf4,
    HEADER_BYTES = 12, /* Of a table, of its block for one file, and of the stream of names. */
    ROW_BYTES = 8,
    LINE_MASK = 0xffffff,
    FIRST_SPECIAL_LINE = 0xf00f00, /* Such lines are hints for a debugger. */
    INFO_HEADER_BYTES = 28,
    MAX_PATH_BYTES = 4096,
};

struct span {
    const uint8_t *start;
    uint64_t size_bytes;
};

static uint32_t word_at(struct span span, uint64_t offset)
{
    return offset + 4 <= span.size_bytes ? pe_u32(span.start + offset) : 0;
}

/* The first stream has the names of others, and a hash table from those to their numbers. */
static uint32_t find_names_stream(const struct pdb_streams *s)
{
    struct span info = {.size_bytes = pdb_streams_size(s, PDB_STREAM_INFO)};
    uint8_t *bytes = pdb_streams_load(s, PDB_STREAM_INFO, 0, info.size_bytes);
    if (!(info.start = bytes)) return UINT32_MAX;
    uint64_t names = INFO_HEADER_BYTES + 4, at = names + word_at(info, INFO_HEADER_BYTES);
    uint32_t count = word_at(info, at), found = UINT32_MAX;
    at += 8;
    for (int bit_set = 0; bit_set < 2; bit_set++) at += 4 + 4 * (uint64_t)word_at(info, at);
    for (; count-- > 0 && at < info.size_bytes; at += 8) {
        uint64_t name = names + word_at(info, at);
        if (name < info.size_bytes && strcmp((char *)bytes + name, "/names") == 0) found = word_at(info, at + 4);
    }
    free(bytes);
    return found;
}

static const char *file_name(const struct pdb_streams *s, struct span files, uint32_t file, struct memo *memo)
{
    char path[MAX_PATH_BYTES + 1] = "";
    uint32_t stream = find_names_stream(s);
    uint64_t offset = HEADER_BYTES + (uint64_t)word_at(files, file), size_bytes = pdb_streams_size(s, stream);
    bool found =
        offset < size_bytes && pdb_streams_read(s, stream, offset, path, min_u64(size_bytes - offset, MAX_PATH_BYTES));
    return found && path[0] ? memo_share_text(memo, path) : NULL;
}

static void find_in_table(const struct pdb_streams *s, struct span table, struct span files, uint64_t offset,
                          struct memo *memo, struct symbol *frame)
{
    uint32_t best_offset = 0, file = 0;
    for (uint64_t block = HEADER_BYTES; word_at(table, block + 8) >= HEADER_BYTES; block += word_at(table, block + 8)) {
        uint64_t end =
            min_u64(table.size_bytes, block + HEADER_BYTES + ROW_BYTES * (uint64_t)word_at(table, block + 4));
        for (uint64_t row = block + HEADER_BYTES; row < end; row += ROW_BYTES) {
            uint32_t row_offset = word_at(table, row), line = word_at(table, row + 4) & LINE_MASK;
            if (row_offset > offset || row_offset < best_offset || line >= FIRST_SPECIAL_LINE) continue;
            best_offset = row_offset;
            frame->line = line;
            file = word_at(table, block);
        }
    }
    if (!frame->line) return;
    frame->file = file_name(s, files, file, memo);
    frame->function_file = file_name(s, files, word_at(table, HEADER_BYTES), memo);
}

void pdb_lines_find(const struct pdb_streams *s, struct pdb_part tables, uint64_t place, struct memo *memo,
                    struct symbol *frame)
{
    *frame = (struct symbol){.name = frame->name};
    uint8_t *bytes = pdb_streams_load(s, tables.stream, tables.offset, tables.size_bytes);
    struct span all = {bytes, bytes ? tables.size_bytes : 0}, table = {0}, files = {0};
    uint64_t offset = 0;
    for (uint64_t at = 0; at + 8 <= all.size_bytes; at += 8 + ((uint64_t)word_at(all, at + 4) + 3) / 4 * 4) {
        struct span part = {bytes + at + 8, min_u64(word_at(all, at + 4), all.size_bytes - at - 8)};
        if (word_at(all, at) == SUBSECTION_FILES) files = part;
        if (word_at(all, at) != SUBSECTION_LINES || table.start) continue;
        offset = place - pdb_place((uint16_t)word_at(part, 4), word_at(part, 0));
        if (offset < word_at(part, 8)) table = part;
    }
    find_in_table(s, table, files, offset, memo, frame);
    free(bytes);
}
