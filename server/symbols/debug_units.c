#include "server/symbols/debug_units.h"

#include "server/symbols/debug_image.h"
#include "server/symbols/source_path.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Enough for a unit's header and root entry, which libdw reads of every unit before one that it is asked for. */
enum { UNIT_HEAD_BYTES = 2048 };

struct debug_units {
    struct memo *memo;
    struct debug_image *image, *shared_image;
    Dwarf *dwarf, *shared_dwarf;
    uint64_t code_start;
    struct ranges extents; /* In .debug_info, of the units seen so far. A value is 1 once its unit is loaded. */
    uint64_t seen_bytes;
    struct ranges code;   /* Values index code_units. */
    uint64_t *code_units; /* Offsets in .debug_info. */
    size_t code_unit_count, code_unit_capacity;
    bool all_code_listed;
};

const char *debug_text(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    return dwarf_attr(die, attribute, &value) ? dwarf_formstring(&value) : NULL;
}

uint64_t debug_number(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    Dwarf_Word number;
    return dwarf_attr(die, attribute, &value) && dwarf_formudata(&value, &number) == 0 ? number : 0;
}

static uint64_t read_number(const uint8_t *bytes, size_t size_bytes)
{
    uint32_t narrow;
    uint64_t wide;
    if (size_bytes == sizeof wide) return *(uint64_t *)memcpy(&wide, bytes, sizeof wide);
    return *(uint32_t *)memcpy(&narrow, bytes, sizeof narrow);
}

static bool see_next_unit(struct debug_units *u)
{
    uint64_t size_bytes = debug_image_record_size(u->image, DEBUG_INFO, u->seen_bytes);
    if (!size_bytes || !debug_image_load(u->image, DEBUG_INFO, u->seen_bytes, UNIT_HEAD_BYTES)) return false;
    /* Extents come in order and apart, so the table is sorted as it is. */
    if (!ranges_add(&u->extents, u->seen_bytes, u->seen_bytes + size_bytes, 0)) return false;
    u->seen_bytes += size_bytes;
    return true;
}

static bool load_unit_around(struct debug_units *u, uint64_t offset)
{
    while (u->seen_bytes <= offset)
        if (!see_next_unit(u)) return false;
    struct range *unit = &u->extents.items[ranges_find(&u->extents, offset) - u->extents.items];
    if (!unit->value)
        unit->value = debug_image_load(u->image, DEBUG_INFO, unit->start, unit->end - unit->start) != NULL;
    return unit->value;
}

static bool root_at(struct debug_units *u, uint64_t unit_offset, Dwarf_Die *root)
{
    Dwarf_Off next;
    size_t header_bytes;
    return dwarf_next_unit(u->dwarf, unit_offset, &next, &header_bytes, NULL, NULL, NULL, NULL, NULL, NULL) == 0 &&
           dwarf_offdie(u->dwarf, unit_offset + header_bytes, root);
}

static bool add_code_unit(struct debug_units *u, uint64_t unit_offset)
{
    uint64_t *units = memo_room_for_one(u->code_units, u->code_unit_count, &u->code_unit_capacity, sizeof *units);
    if (!units) return false;
    u->code_units = units;
    units[u->code_unit_count++] = unit_offset;
    return true;
}

/* dwarf_getaranges() would do this, but it visits every unit, and so needs all of .debug_info inflated. */
static void list_code_from_aranges(struct debug_units *u)
{
    enum { VERSION_BYTES = 2, MIN_SET_BYTES = 24 };
    for (uint64_t at = 0, size; (size = debug_image_record_size(u->image, DEBUG_ARANGES, at)); at += size) {
        const uint8_t *set = debug_image_load(u->image, DEBUG_ARANGES, at, size);
        if (!set || size < MIN_SET_BYTES) continue;
        size_t offset_bytes = read_number(set, 4) == UINT32_MAX ? 8 : 4;
        size_t field = (offset_bytes == 8 ? 12 : 4) + VERSION_BYTES;
        size_t address_bytes = set[field + offset_bytes], pair_bytes = 2 * address_bytes;
        if ((address_bytes != 4 && address_bytes != 8) || !add_code_unit(u, read_number(set + field, offset_bytes)))
            continue;
        size_t header_bytes = field + offset_bytes + 2;
        for (size_t pair = (header_bytes + pair_bytes - 1) / pair_bytes * pair_bytes; pair + pair_bytes <= size;
             pair += pair_bytes) {
            uint64_t start = read_number(set + pair, address_bytes);
            uint64_t end = start + read_number(set + pair + address_bytes, address_bytes);
            if (start >= u->code_start) ranges_add(&u->code, start, end, (uint32_t)u->code_unit_count - 1);
        }
    }
    ranges_sort(&u->code);
}

/* clang writes no .debug_aranges, so a module may have them for only some of its units. */
static void list_code_of_other_units(struct debug_units *u)
{
    u->all_code_listed = true;
    while (see_next_unit(u)) continue;
    bool *listed = calloc(u->extents.count + 1, sizeof *listed);
    if (!listed) return;
    for (size_t i = 0; i < u->code_unit_count; i++) {
        const struct range *unit = ranges_find(&u->extents, u->code_units[i]);
        if (unit) listed[unit - u->extents.items] = true;
    }
    for (size_t i = 0; i < u->extents.count; i++) {
        Dwarf_Die root;
        uint64_t offset = u->extents.items[i].start;
        if (!listed[i] && root_at(u, offset, &root) && add_code_unit(u, offset))
            debug_units_add_code(u, &root, &u->code, (uint32_t)u->code_unit_count - 1);
    }
    free(listed);
    ranges_sort(&u->code);
}

bool debug_units_add_code(const struct debug_units *u, Dwarf_Die *die, struct ranges *ranges, uint32_t value)
{
    size_t count_before = ranges->count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start >= u->code_start && !ranges_add(ranges, start, end, value)) break;
    return ranges->count > count_before;
}

bool debug_units_find(struct debug_units *u, uint64_t address, Dwarf_Die *root)
{
    if (!u->all_code_listed && !ranges_find(&u->code, address)) list_code_of_other_units(u);
    /* Each unit that had a copy of an inline function may claim it. The linker kept the first one's. */
    uint64_t offset = UINT64_MAX;
    for (const struct range *r = ranges_find(&u->code, address); r; r = ranges_find_next(&u->code, r, address))
        if (u->code_units[r->value] < offset) offset = u->code_units[r->value];
    return offset != UINT64_MAX && load_unit_around(u, offset) && root_at(u, offset, root);
}

/* libdw has mapped the .dwo file. A copy at the same address cannot raise SIGBUS when a build rewrites the file. */
static bool replace_mapping(Dwarf *split, int fd)
{
    size_t size_bytes;
    char *bytes = elf_rawfile(dwarf_getelf(split), &size_bytes);
    if (!bytes || (uintptr_t)bytes % (uintptr_t)sysconf(_SC_PAGESIZE)) return bytes != NULL;
    void *copy = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) return false;
    if (pread(fd, copy, size_bytes, 0) == (ssize_t)size_bytes &&
        mremap(copy, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, bytes) != MAP_FAILED)
        return true;
    munmap(copy, size_bytes);
    return false;
}

Dwarf_Die debug_units_contents(Dwarf_Die *root)
{
    const char *name = debug_text(root, DW_AT_dwo_name), *dir = debug_text(root, DW_AT_comp_dir), *why;
    if (!name) name = debug_text(root, DW_AT_GNU_dwo_name);
    if (!name || (name[0] != '/' && (!dir || dir[0] != '/'))) return *root;
    /* libdw opens this path itself, and would wait forever if it were a FIFO. */
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", name[0] == '/' ? "" : dir, name) >= (int)sizeof path) return *root;
    struct regular_file file;
    Dwarf_Die split = {0};
    bool found = regular_file_open(&file, path, &why) &&
                 dwarf_cu_info(root->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL) == 0 && split.cu &&
                 dwarf_cu_getdwarf(split.cu) != dwarf_cu_getdwarf(root->cu) &&
                 replace_mapping(dwarf_cu_getdwarf(split.cu), file.fd);
    regular_file_close(&file);
    return found ? split : *root;
}

bool debug_units_follow(struct debug_units *u, Dwarf_Die *die, unsigned attribute, Dwarf_Die *out)
{
    Dwarf_Attribute reference;
    /* Finding a type by its signature would visit every unit. */
    if (!dwarf_attr(die, attribute, &reference) || reference.form == DW_FORM_ref_sig8) return false;
    if (reference.form == DW_FORM_ref_addr && dwarf_cu_getdwarf(reference.cu) == u->dwarf) {
        Dwarf_Half version;
        uint8_t address_bytes, offset_bytes;
        if (dwarf_cu_info(reference.cu, &version, NULL, NULL, NULL, NULL, &address_bytes, &offset_bytes) != 0 ||
            !load_unit_around(u, read_number(reference.valp, version == 2 ? address_bytes : offset_bytes)))
            return false;
    }
    Dwarf_Die target;
    if (!dwarf_formref_die(&reference, &target)) return false;
    *out = target;
    return true;
}

/* The lines of functions that the linker discarded start at address 0, and libdw would sort a long one's in among
 * those of real code. This moves them out of reach. */
static void move_discarded_lines(uint8_t *table, size_t size_bytes)
{
    const uint64_t far_away = UINT64_C(1) << 63;
    const uint8_t set_to_zero[3 + sizeof far_away] = {0, 1 + sizeof far_away, DW_LNE_set_address};
    const uint8_t *end = table + size_bytes;
    for (uint8_t *at = table; (at = memmem(at, (size_t)(end - at), set_to_zero, sizeof set_to_zero)); at++)
        memcpy(at + 3, &far_away, sizeof far_away);
}

static bool load_lines(struct debug_units *u, Dwarf_Die *root)
{
    if (dwarf_cu_getdwarf(root->cu) != u->dwarf) return true;
    uint64_t offset = debug_number(root, DW_AT_stmt_list);
    uint64_t size_bytes = debug_image_record_size(u->image, DEBUG_LINE, offset);
    uint8_t *table = size_bytes ? debug_image_load(u->image, DEBUG_LINE, offset, size_bytes) : NULL;
    if (table) move_discarded_lines(table, size_bytes);
    return table != NULL;
}

static const char *whole_path(struct debug_units *u, Dwarf_Die *root, const char *name)
{
    if (!name) return NULL;
    const char *known = memo_get(u->memo, MEMO_PATH, name);
    if (known) return known;
    /* From a root this only looks in a split unit's skeleton, which is loaded. */
    Dwarf_Attribute dir;
    const char *path = source_path(u->memo, dwarf_formstring(dwarf_attr_integrate(root, DW_AT_comp_dir, &dir)), name);
    return memo_put(u->memo, MEMO_PATH, name, path);
}

/* A unit's table of files, which is read along with its lines. */
static Dwarf_Files *files_of(struct debug_units *u, Dwarf_Die *root)
{
    Dwarf_Files *files = (Dwarf_Files *)memo_get(u->memo, MEMO_FILES, root->addr);
    if (files) return files;
    if (!load_lines(u, root) || dwarf_getsrcfiles(root, &files, NULL) != 0) return NULL;
    memo_put(u->memo, MEMO_FILES, root->addr, files);
    return files;
}

const char *debug_units_file(struct debug_units *u, Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Die root;
    Dwarf_Half version;
    if (!dwarf_hasattr(die, attribute) || dwarf_cu_info(die->cu, &version, NULL, &root, NULL, NULL, NULL, NULL) != 0)
        return NULL;
    uint64_t number = debug_number(die, attribute);
    Dwarf_Files *files = number || version >= 5 ? files_of(u, &root) : NULL;
    return files ? whole_path(u, &root, dwarf_filesrc(files, number, NULL, NULL)) : NULL;
}

void debug_units_line(struct debug_units *u, Dwarf_Die *root, uint64_t address, const char **file, uint32_t *line)
{
    int number;
    Dwarf_Line *row = files_of(u, root) ? dwarf_getsrc_die(root, address) : NULL;
    if (!row || dwarf_lineno(row, &number) != 0) return;
    *file = whole_path(u, root, dwarf_linesrc(row, NULL, NULL));
    *line = number > 0 ? (uint32_t)number : 0;
}

/* The image has no link to dwz's file, so libdw never goes looking for it. */
static void attach_shared(struct debug_units *u, struct elf_file *shared)
{
    u->shared_image = debug_image_open(shared);
    if (!u->shared_image || !debug_image_load(u->shared_image, DEBUG_INFO, 0, UINT64_MAX)) return;
    debug_image_load(u->shared_image, DEBUG_LINE, 0, UINT64_MAX);
    u->shared_dwarf = dwarf_begin_elf(debug_image_elf(u->shared_image), DWARF_C_READ, NULL);
    if (u->shared_dwarf) dwarf_setalt(u->dwarf, u->shared_dwarf);
}

struct debug_units *debug_units_open(struct elf_file *debug, struct elf_file *shared, struct memo *memo)
{
    struct debug_units *u = calloc(1, sizeof *u);
    if (!u) return NULL;
    u->memo = memo;
    u->code_start = elf_file_code_start(debug);
    u->image = debug_image_open(debug);
    if (u->image) u->dwarf = dwarf_begin_elf(debug_image_elf(u->image), DWARF_C_READ, NULL);
    if (!u->dwarf) {
        debug_units_close(u);
        return NULL;
    }
    if (shared) attach_shared(u, shared);
    list_code_from_aranges(u);
    return u;
}

void debug_units_close(struct debug_units *u)
{
    if (!u) return;
    dwarf_end(u->dwarf);
    dwarf_end(u->shared_dwarf);
    debug_image_close(u->image);
    debug_image_close(u->shared_image);
    ranges_free(&u->extents);
    ranges_free(&u->code);
    free(u->code_units);
    free(u);
}
