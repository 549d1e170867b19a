#include "server/symbols/pe/pdb_folds.h"

#include "proto/base/search.h"

#include "proto/base/array.h"
#include "proto/base/numbers.h"
#include "server/symbols/common/ranges.h"
#include "server/symbols/pe/pdb_lines.h"

#include <stdlib.h>
#include <string.h>

enum {
    DBI_HEADER_BYTES = 64,
    OBJECT_HEADER_BYTES = 64,
    SECTION_HEADER_BYTES = 40,
    PUBLICS_HEADER_BYTES = 28,
    PROCEDURE_NAME_OFFSET = 39,
    SECTION_HEADERS_SLOT = 5, /* In the DBI stream's list of further streams. */
    S_LPROC32 = 0x110f,
    S_GPROC32 = 0x1110,
};
static const uint32_t CONTRIBUTIONS_V2 = 0xeffe0000 + 20140516;

struct procedure {
    const char *name;
    uint64_t place;
    bool is_public;
};

/* One object file of those that were linked. */
struct object {
    uint16_t stream;
    uint32_t symbols_bytes;
    struct pdb_part lines;
    bool loaded;
    ARRAY(struct procedure) procedures;
    struct ranges code; /* Of places. Values index procedures. */
};

struct pdb_folds {
    struct memo *memo;
    struct pdb_streams streams;
    uint8_t *sections;
    size_t section_count;
    ARRAY(struct object) objects;
    struct ranges contributions; /* Of places. Values index objects. */
    uint16_t records_stream;
    uint8_t *publics; /* Offsets in that stream, in the order of their places. */
    size_t public_count;
};

static void read_objects(struct pdb_folds *p, uint64_t offset, uint32_t size_bytes)
{
    uint8_t *list = pdb_streams_load(&p->streams, PDB_STREAM_DBI, offset, size_bytes);
    for (size_t at = 0; list && at + OBJECT_HEADER_BYTES <= size_bytes; at = (at + 3) / 4 * 4) {
        const uint8_t *header = list + at;
        uint16_t stream = pe_u16(header + 34);
        uint32_t symbols_bytes = pe_u32(header + 36);
        struct pdb_part lines = {stream, (uint64_t)symbols_bytes + pe_u32(header + 40), pe_u32(header + 44)};
        if (!array_try_push(&p->objects,
                            (struct object){.stream = stream, .symbols_bytes = symbols_bytes, .lines = lines}))
            break;
        at += OBJECT_HEADER_BYTES;
        for (int name = 0; name < 2 && at < size_bytes; name++) at += strlen((char *)list + at) + 1;
    }
    free(list);
}

static void read_contributions(struct pdb_folds *p, uint64_t offset, uint32_t size_bytes)
{
    uint8_t *list = size_bytes > 4 ? pdb_streams_load(&p->streams, PDB_STREAM_DBI, offset, size_bytes) : NULL;
    size_t entry_bytes = list && pe_u32(list) == CONTRIBUTIONS_V2 ? 32 : 28;
    for (size_t at = 4; list && at + entry_bytes <= size_bytes; at += entry_bytes) {
        const uint8_t *entry = list + at;
        uint64_t place = pdb_place(pe_u16(entry), pe_u32(entry + 4));
        if (pe_u16(entry + 16) < p->objects.count)
            ranges_add(&p->contributions, place, place + pe_u32(entry + 8), pe_u16(entry + 16));
    }
    free(list);
    ranges_sort(&p->contributions);
}

static void read_sections(struct pdb_folds *p, const uint8_t *dbi)
{
    static const int size_fields[] = {24, 28, 32, 36, 40, 52}; /* Of the parts before the list of further streams. */
    uint64_t offset = DBI_HEADER_BYTES + 2 * SECTION_HEADERS_SLOT;
    for (size_t i = 0; i < COUNT_OF(size_fields); i++) offset += pe_u32(dbi + size_fields[i]);
    uint8_t stream[2];
    if (!pdb_streams_read(&p->streams, PDB_STREAM_DBI, offset, stream, sizeof stream)) return;
    uint32_t size_bytes = pdb_streams_size(&p->streams, pe_u16(stream));
    p->sections = pdb_streams_load(&p->streams, pe_u16(stream), 0, size_bytes);
    if (p->sections) p->section_count = size_bytes / SECTION_HEADER_BYTES;
}

static void read_publics(struct pdb_folds *p, uint16_t stream)
{
    uint8_t header[PUBLICS_HEADER_BYTES];
    if (!pdb_streams_read(&p->streams, stream, 0, header, sizeof header)) return;
    p->publics = pdb_streams_load(&p->streams, stream, sizeof header + pe_u32(header), pe_u32(header + 4));
    if (p->publics) p->public_count = pe_u32(header + 4) / 4;
}

struct pdb_folds *pdb_folds_open(const struct pdb_file *f, struct memo *memo)
{
    struct pdb_folds *p = calloc(1, sizeof *p);
    if (!p) return NULL;
    p->memo = memo;
    uint8_t dbi[DBI_HEADER_BYTES];
    if (pdb_streams_open(&f->disk, &p->streams) || !pdb_streams_read(&p->streams, PDB_STREAM_DBI, 0, dbi, sizeof dbi))
        return p;
    read_objects(p, sizeof dbi, pe_u32(dbi + 24));
    read_contributions(p, sizeof dbi + pe_u32(dbi + 24), pe_u32(dbi + 28));
    read_sections(p, dbi);
    read_publics(p, pe_u16(dbi + 16));
    p->records_stream = pe_u16(dbi + 20);
    return p;
}

void pdb_folds_close(struct pdb_folds *p)
{
    if (!p) return;
    for (size_t i = 0; i < p->objects.count; i++) {
        free(p->objects.items[i].procedures.items);
        ranges_free(&p->objects.items[i].code);
    }
    ranges_free(&p->contributions);
    pdb_streams_close(&p->streams);
    free(p->objects.items);
    free(p->sections);
    free(p->publics);
    free(p);
}

static void load_procedures(struct pdb_folds *p, struct object *o)
{
    o->loaded = true;
    uint8_t *records = pdb_streams_load(&p->streams, o->stream, 0, o->symbols_bytes);
    for (size_t at = 4, size_bytes; records && at + 4 <= o->symbols_bytes; at += size_bytes) {
        const uint8_t *record = records + at;
        size_bytes = 2U + pe_u16(record);
        uint16_t kind = pe_u16(record + 2);
        if ((kind != S_LPROC32 && kind != S_GPROC32) || at + PROCEDURE_NAME_OFFSET >= o->symbols_bytes) continue;
        const char *name = (const char *)record + PROCEDURE_NAME_OFFSET;
        uint64_t place = pdb_place(pe_u16(record + 36), pe_u32(record + 32));
        name = memo_copy_text(p->memo, name, strlen(name));
        if (!array_try_push(&o->procedures, (struct procedure){name, place, kind == S_GPROC32})) break;
        ranges_add(&o->code, place, place + pe_u32(record + 16), (uint32_t)o->procedures.count - 1);
    }
    free(records);
    ranges_sort(&o->code);
}

static uint64_t place_of_rva(const struct pdb_folds *p, uint32_t rva)
{
    for (size_t i = 0; i < p->section_count; i++) {
        const uint8_t *section = p->sections + i * SECTION_HEADER_BYTES;
        if (rva - pe_u32(section + 12) < pe_u32(section + 8))
            return pdb_place((uint16_t)(i + 1), rva - pe_u32(section + 12));
    }
    return 0;
}

static uint64_t place_of_public(const struct pdb_folds *p, size_t index)
{
    uint8_t record[14];
    if (index >= p->public_count ||
        !pdb_streams_read(&p->streams, p->records_stream, pe_u32(p->publics + 4 * index), record, sizeof record))
        return UINT64_MAX;
    return pdb_place(pe_u16(record + 12), pe_u32(record + 8));
}

static bool has_public_of_another(const struct pdb_folds *p, const struct procedure *procedure)
{
    size_t at;
    SEARCH(at, p->public_count, place_of_public(p, at) < procedure->place);
    return place_of_public(p, at + procedure->is_public) == procedure->place;
}

/* The lowest value of the ranges that cover the place, or UINT32_MAX. */
static uint32_t first_at(const struct ranges *ranges, uint64_t place, size_t *count)
{
    uint32_t first = UINT32_MAX;
    *count = 0;
    for (const struct range *r = ranges_find(ranges, place); r; r = ranges_find_next(ranges, r, place), ++*count)
        if (r->value < first) first = r->value;
    return first;
}

void pdb_folds_correct(struct pdb_folds *p, uint32_t rva, struct symbol *frame)
{
    if (!p) return;
    size_t count;
    uint64_t place = place_of_rva(p, rva);
    uint32_t index = first_at(&p->contributions, place, &count);
    if (!count) return;
    struct object *o = &p->objects.items[index];
    if (!o->loaded) load_procedures(p, o);
    index = first_at(&o->code, place, &count);
    const struct procedure *procedure = count ? &o->procedures.items[index] : NULL;
    if (!procedure || !procedure->name || (count == 1 && !has_public_of_another(p, procedure))) return;
    frame->name = procedure->name;
    if (count > 1) pdb_lines_find(&p->streams, o->lines, place, p->memo, frame);
}
