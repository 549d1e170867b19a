#include "server/symbols/elf/split_file.h"

#include "proto/base/numbers.h"

#include <dwarf.h>
#include <stdio.h>
#include <stdlib.h>

enum { INDEX_HEADER_BYTES = 16, GNU_INDEX_VERSION = 2 };

struct split_file {
    struct elf_file *elf; /* Of a package only. There can be more .dwo files than descriptors. */
    struct debug_section *sections[DEBUG_KIND_COUNT];
    struct debug_section *index; /* Of a package. */
    struct split_unit *units;
};

static const enum debug_kind split_kinds[] = {DEBUG_INFO, DEBUG_ABBREV, DEBUG_STR, DEBUG_STR_OFFSETS, DEBUG_RNGLISTS};

struct split_file *split_file_open(const char *path, const char **why)
{
    *why = "cannot be read";
    struct split_file *f = calloc(1, sizeof *f);
    if (!f || !(f->elf = elf_file_open(path, why))) goto fail;
    *why = "has no split debug info that can be read";
    if (!debug_section_open(f->elf, ".debug_cu_index", &f->index) || !debug_section_load_all(f->index)) goto fail;
    for (size_t i = 0; i < COUNT_OF(split_kinds); i++) {
        struct debug_section **section = &f->sections[split_kinds[i]];
        char name[32];
        snprintf(name, sizeof name, "%.23s.dwo", debug_kind_names[split_kinds[i]]);
        if (!debug_section_open(f->elf, name, section) || (!f->index && !debug_section_load_all(*section))) goto fail;
    }
    if (!f->sections[DEBUG_INFO]) goto fail;
    if (f->index) return f;
    elf_file_close(f->elf);
    f->elf = NULL;
    return f;
fail:
    split_file_close(f);
    return NULL;
}

void split_file_close(struct split_file *f)
{
    if (!f) return;
    for (struct split_unit *unit; (unit = f->units); free(unit)) {
        f->units = unit->next;
        debug_image_close(unit->image);
    }
    for (int kind = 0; kind < DEBUG_KIND_COUNT; kind++) debug_section_close(f->sections[kind]);
    debug_section_close(f->index);
    elf_file_close(f->elf);
    free(f);
}

/* DEBUG_KIND_COUNT for a column that is of no use here. */
static enum debug_kind kind_of_column(uint64_t column, bool is_gnu)
{
    switch (column) {
    case DW_SECT_INFO: return DEBUG_INFO;
    case DW_SECT_ABBREV: return DEBUG_ABBREV;
    case DW_SECT_STR_OFFSETS: return DEBUG_STR_OFFSETS;
    case DW_SECT_RNGLISTS: return is_gnu ? DEBUG_KIND_COUNT : DEBUG_RNGLISTS;
    default: return DEBUG_KIND_COUNT;
    }
}

/* An index has a table of ids, one of their row numbers, a row that names the columns, and then each unit's offsets
 * and sizes in the sections. */
static bool load_from_package(struct split_file *f, uint64_t id, struct debug_bytes parts[DEBUG_KIND_COUNT])
{
    struct debug_bytes index = debug_section_bytes(f->index);
    if (index.size_bytes < INDEX_HEADER_BYTES) return false;
    uint64_t column_count = debug_read_number(index.start + 4, 4), unit_count = debug_read_number(index.start + 8, 4);
    uint64_t slot_count = debug_read_number(index.start + 12, 4), row_bytes = 4 * column_count;
    if (column_count > UINT8_MAX ||
        INDEX_HEADER_BYTES + 12 * slot_count + (1 + 2 * unit_count) * row_bytes > index.size_bytes)
        return false;
    const uint8_t *ids = index.start + INDEX_HEADER_BYTES, *rows = ids + 8 * slot_count,
                  *columns = rows + 4 * slot_count;
    uint64_t row = 0;
    for (uint64_t slot = 0; slot < slot_count && !row; slot++)
        if (debug_read_number(ids + 8 * slot, 8) == id) row = debug_read_number(rows + 4 * slot, 4);
    if (!row || row > unit_count) return false;

    bool is_gnu = debug_read_number(index.start, 4) == GNU_INDEX_VERSION;
    for (const uint8_t *column = columns; column < columns + row_bytes; column += 4) {
        enum debug_kind kind = kind_of_column(debug_read_number(column, 4), is_gnu);
        uint64_t offset = debug_read_number(column + row * row_bytes, 4);
        uint64_t size_bytes = debug_read_number(column + (unit_count + row) * row_bytes, 4);
        if (kind == DEBUG_KIND_COUNT || !size_bytes) continue;
        if (offset + size_bytes > debug_section_bytes(f->sections[kind]).size_bytes) return false;
        parts[kind] = (struct debug_bytes){debug_section_load(f->sections[kind], offset, size_bytes), size_bytes};
        if (!parts[kind].start) return false;
    }
    parts[DEBUG_STR] = debug_section_bytes(f->sections[DEBUG_STR]);
    return debug_section_load_all(f->sections[DEBUG_STR]);
}

static bool find_root(struct split_unit *unit, uint64_t wanted_id)
{
    uint8_t type;
    uint64_t id;
    for (Dwarf_CU *cu = NULL;
         dwarf_get_units(debug_image_dwarf(unit->image), cu, &cu, NULL, &type, &unit->root, NULL) == 0;)
        if (type == DW_UT_split_compile && dwarf_cu_info(cu, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0 &&
            id == wanted_id)
            return true;
    return false;
}

struct split_unit *split_file_unit(struct split_file *f, struct split_skeleton *skeleton)
{
    struct debug_bytes parts[DEBUG_KIND_COUNT] = {0};
    if (f->index && !load_from_package(f, skeleton->id, parts)) return NULL;
    for (int kind = 0; !f->index && kind < DEBUG_KIND_COUNT; kind++)
        parts[kind] = debug_section_bytes(f->sections[kind]);
    Dwarf_Die *root = &skeleton->root;
    uint64_t addresses_base = debug_number(root, DW_AT_addr_base) | debug_number(root, DW_AT_GNU_addr_base);
    if (addresses_base < skeleton->addresses.size_bytes)
        parts[DEBUG_ADDR] = (struct debug_bytes){skeleton->addresses.start + addresses_base,
                                                 skeleton->addresses.size_bytes - addresses_base};
    /* dwarf_ranges() gives the offsets 0 and 1 a meaning of their own, so the section begins within its padding. */
    if (skeleton->ranges.size_bytes)
        parts[DEBUG_RANGES] = (struct debug_bytes){skeleton->ranges.start - DEBUG_SECTION_PADDING_BYTES,
                                                   skeleton->ranges.size_bytes + DEBUG_SECTION_PADDING_BYTES};

    struct split_unit *unit = calloc(1, sizeof *unit);
    if (!unit) return NULL;
    unit->image = debug_image_open(parts);
    if (!unit->image || !find_root(unit, skeleton->id)) {
        debug_image_close(unit->image);
        free(unit);
        return NULL;
    }
    unit->skeleton = *root;
    bool is_gnu = dwarf_hasattr(root, DW_AT_GNU_dwo_id);
    unit->ranges = parts[is_gnu ? DEBUG_RANGES : DEBUG_RNGLISTS];
    if (is_gnu) unit->ranges_base = DEBUG_SECTION_PADDING_BYTES + debug_number(root, DW_AT_GNU_ranges_base);
    if (dwarf_lowpc(root, &unit->base_address) != 0) unit->base_address = 0;
    unit->next = f->units;
    return f->units = unit;
}

/* Where the range list of an attribute begins, or 0. */
static uint64_t list_offset(const struct split_unit *unit, Dwarf_Attribute *list)
{
    uint8_t offset_bytes;
    if (dwarf_cu_info(list->cu, NULL, NULL, NULL, NULL, NULL, NULL, &offset_bytes) != 0) return 0;
    if (list->form == DW_FORM_sec_offset) return unit->ranges_base + debug_read_number(list->valp, offset_bytes);
    if (list->form != DW_FORM_rnglistx) return 0;
    Dwarf_Word index;
    Dwarf_Attribute number = {DW_AT_const_value, DW_FORM_udata, list->valp, list->cu};
    uint64_t header_bytes = offset_bytes == 8 ? 20 : 12;
    if (dwarf_formudata(&number, &index) != 0 || index > UINT32_MAX ||
        header_bytes + (index + 1) * offset_bytes > unit->ranges.size_bytes)
        return 0;
    return header_bytes + debug_read_number(unit->ranges.start + header_bytes + index * offset_bytes, offset_bytes);
}

ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, ptrdiff_t offset, Dwarf_Addr *base,
                            Dwarf_Addr *start, Dwarf_Addr *end)
{
    /* Only a list's beginning depends on the skeleton. From there libdw goes on as after an earlier range. */
    Dwarf_Attribute list;
    if (offset == 0 && dwarf_attr(die, DW_AT_ranges, &list)) {
        uint64_t first = list_offset(unit, &list);
        if (first < 2 || first >= unit->ranges.size_bytes) return -1;
        offset = (ptrdiff_t)first;
        *base = unit->base_address;
    }
    return dwarf_ranges(die, offset, base, start, end);
}
