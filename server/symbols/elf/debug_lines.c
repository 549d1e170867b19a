#include "server/symbols/elf/debug_lines.h"

#include "proto/base/search.h"

#include "proto/base/array.h"
#include "server/symbols/common/ranges.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

struct sequence {
    size_t first, end; /* Its rows. */
};

struct debug_lines {
    struct debug_row *rows;
    struct sequence *sequences;
    struct ranges extents; /* Values index sequences. */
};

struct reader {
    const uint8_t *at, *end;
};

struct program {
    struct reader in;
    uint8_t instruction_bytes, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts; /* Of the standard opcodes. */
    uint64_t code_start;
    struct debug_row state;

    ARRAY(struct debug_row) rows;
    ARRAY(struct sequence) sequences;
    struct ranges extents;
    size_t first_row;
    bool failed;
};

static const struct debug_row FIRST_STATE = {.file = 1, .line = 1};

/* Past the end, these give zeros. */
static const uint8_t *take(struct reader *r, uint64_t size_bytes)
{
    const uint8_t *start = size_bytes <= (uint64_t)(r->end - r->at) ? r->at : NULL;
    r->at = start ? start + size_bytes : r->end;
    return start;
}

static uint64_t take_number(struct reader *r, size_t size_bytes)
{
    const uint8_t *bytes = take(r, size_bytes);
    return bytes ? debug_read_number(bytes, size_bytes) : 0;
}

static uint64_t take_leb128(struct reader *r, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; r->at < r->end && shift < 64;) {
        uint8_t byte = *r->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
        if (byte & 0x80) continue;
        return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
    }
    return 0;
}

static bool read_header(struct program *p, struct debug_bytes table)
{
    struct reader r = {table.start, table.start + table.size_bytes};
    size_t offset_bytes = take_number(&r, 4) == UINT32_MAX ? 8 : 4;
    if (offset_bytes == 8) take(&r, 8);
    uint8_t *length_end = table.start + (r.at - table.start);
    uint64_t version = take_number(&r, 2);
    if (version >= 5) take(&r, 2); /* The sizes of an address and a segment. */
    uint64_t header_bytes = take_number(&r, offset_bytes);
    p->in = r;
    if (version < 2 || version > 5 || !take(&p->in, header_bytes)) return false;
    p->instruction_bytes = (uint8_t)take_number(&r, 1);
    take(&r, version >= 4 ? 2 : 1); /* Operations per instruction, and whether rows begin as statements. */
    p->line_base = (int8_t)take_number(&r, 1);
    p->line_range = (uint8_t)take_number(&r, 1);
    p->opcode_base = (uint8_t)take_number(&r, 1);
    if (!p->line_range || !p->opcode_base || !(p->operand_counts = take(&r, p->opcode_base - 1U))) return false;

    uint64_t length = (uint64_t)(p->in.at - length_end);
    memcpy(length_end - offset_bytes, offset_bytes == 8 ? (void *)&length : &(uint32_t){(uint32_t)length},
           offset_bytes);
    return true;
}

static void add_row(struct program *p)
{
    p->failed |= !array_try_push(&p->rows, p->state);
}

static void end_sequence(struct program *p)
{
    uint64_t end = p->state.address, start = p->first_row < p->rows.count ? p->rows.items[p->first_row].address : end;
    p->state = FIRST_STATE;
    if (start < p->code_start || start >= end) {
        p->rows.count = p->first_row;
        return;
    }
    p->failed |= !array_try_push(&p->sequences, (struct sequence){p->first_row, p->rows.count}) ||
                 !ranges_add(&p->extents, start, end, (uint32_t)p->sequences.count - 1);
    if (p->failed) return;
    p->first_row = p->rows.count;
}

static void run_extended(struct program *p)
{
    uint64_t size_bytes = take_leb128(&p->in, false);
    const uint8_t *bytes = take(&p->in, size_bytes);
    if (!bytes || !size_bytes) return;
    if (bytes[0] == DW_LNE_end_sequence) end_sequence(p);
    if (bytes[0] == DW_LNE_set_address && (size_bytes == 1 + 4 || size_bytes == 1 + 8))
        p->state.address = debug_read_number(bytes + 1, size_bytes - 1);
}

static void run_opcode(struct program *p, unsigned opcode)
{
    struct debug_row *state = &p->state;
    if (opcode >= p->opcode_base) {
        unsigned special = opcode - p->opcode_base;
        state->address += special / p->line_range * p->instruction_bytes;
        state->line += (uint32_t)p->line_base + special % p->line_range;
        add_row(p);
        return;
    }
    switch (opcode) {
    case 0: run_extended(p); break;
    case DW_LNS_copy: add_row(p); break;
    case DW_LNS_advance_pc: state->address += take_leb128(&p->in, false) * p->instruction_bytes; break;
    case DW_LNS_advance_line: state->line += (uint32_t)take_leb128(&p->in, true); break;
    case DW_LNS_set_file: state->file = (uint32_t)take_leb128(&p->in, false); break;
    case DW_LNS_const_add_pc: state->address += (255U - p->opcode_base) / p->line_range * p->instruction_bytes; break;
    case DW_LNS_fixed_advance_pc: state->address += take_number(&p->in, 2); break;
    default:
        for (unsigned i = 0; i < p->operand_counts[opcode - 1]; i++) take_leb128(&p->in, false);
    }
}

static void *keep(struct program *p, struct memo *memo, void *items, size_t size_bytes)
{
    void *kept = size_bytes ? memo_alloc(memo, size_bytes) : NULL;
    if (kept) memcpy(kept, items, size_bytes);
    p->failed |= size_bytes && !kept;
    free(items);
    return kept;
}

const struct debug_lines *debug_lines_read(struct debug_bytes table, uint64_t code_start, struct memo *memo)
{
    struct program p = {.code_start = code_start, .state = FIRST_STATE};
    struct debug_lines *lines = memo_alloc(memo, sizeof *lines);
    if (!lines || !read_header(&p, table)) return NULL;
    while (p.in.at < p.in.end && !p.failed) run_opcode(&p, *p.in.at++);
    struct ranges *extents = &p.extents;
    ranges_sort(extents);
    extents->items = keep(&p, memo, extents->items, extents->count * sizeof *extents->items);
    *lines = (struct debug_lines){keep(&p, memo, p.rows.items, p.first_row * sizeof *p.rows.items),
                                  keep(&p, memo, p.sequences.items, p.sequences.count * sizeof *p.sequences.items),
                                  *extents};
    return p.failed ? NULL : lines;
}

bool debug_lines_next(const struct debug_lines *lines, uint64_t address, struct debug_line_match *match)
{
    const struct range *extent = match->cursor ? ranges_find_next(&lines->extents, match->cursor, address)
                                               : ranges_find(&lines->extents, address);
    if (!extent) return false;
    struct sequence sequence = lines->sequences[extent->value];
    const struct debug_row *first = &lines->rows[sequence.first];
    size_t at;
    SEARCH(at, sequence.end - sequence.first - 1, first[at + 1].address <= address);
    *match = (struct debug_line_match){first + at, first, extent};
    return true;
}
