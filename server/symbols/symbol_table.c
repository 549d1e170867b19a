#include "server/symbols/symbol_table.h"

#include "server/symbols/demangle.h"
#include "server/symbols/ranges.h"

#include <stdlib.h>
#include <string.h>

struct alias {
    const char *name, *public_name;
};

struct symbol_table {
    Elf_Data *symbols, *names;
    struct ranges functions; /* Values are symbol numbers. */
    struct alias *aliases;   /* Sorted by name. */
    size_t alias_count, alias_capacity;
};

struct candidate {
    uint32_t number;
    const char *name;
    size_t privacy; /* Lower is more public. */
};

static const char *name_of(const struct symbol_table *t, uint32_t number, GElf_Sym *symbol)
{
    if (!gelf_getsym(t->symbols, (int)number, symbol) || symbol->st_name >= t->names->d_size) return "";
    return (const char *)t->names->d_buf + symbol->st_name;
}

static struct candidate candidate_of(const struct symbol_table *t, uint32_t number)
{
    enum { LOCAL_PRIVACY = 1 << 16 };
    GElf_Sym symbol = {0};
    const char *name = name_of(t, number, &symbol);
    size_t privacy = strspn(name, "_") + (GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? LOCAL_PRIVACY : 0);
    return (struct candidate){number, name, privacy};
}

static bool is_better(struct candidate a, struct candidate b)
{
    if (a.privacy != b.privacy) return a.privacy < b.privacy;
    size_t a_length = demangle_stem_length(a.name), b_length = demangle_stem_length(b.name);
    return a_length != b_length ? a_length < b_length : strcmp(a.name, b.name) < 0;
}

static bool add_functions(struct symbol_table *t)
{
    GElf_Sym symbol;
    for (int i = 0; i < INT32_MAX && gelf_getsym(t->symbols, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF) continue;
        if (!*name_of(t, (uint32_t)i, &symbol)) continue;
        if (!ranges_add(&t->functions, symbol.st_value, symbol.st_value + symbol.st_size, (uint32_t)i)) return false;
    }
    return true;
}

/* Returns the number of the most public of symbols that share an extent, and notes the less public ones. */
static uint32_t choose_among(struct symbol_table *t, const struct range *same, size_t count)
{
    struct candidate best = candidate_of(t, same[0].value);
    for (size_t i = 1; i < count; i++) {
        struct candidate other = candidate_of(t, same[i].value);
        if (is_better(other, best)) best = other;
    }
    for (size_t i = 0; i < count && !demangle_is_mangled(best.name); i++) {
        struct candidate other = candidate_of(t, same[i].value);
        if (other.privacy == best.privacy) continue;
        struct alias *aliases = memo_room_for_one(t->aliases, t->alias_count, &t->alias_capacity, sizeof *aliases);
        if (!aliases) break;
        t->aliases = aliases;
        aliases[t->alias_count++] = (struct alias){other.name, best.name};
    }
    return best.number;
}

static int compare_aliases(const void *a, const void *b)
{
    return strcmp(((const struct alias *)a)->name, ((const struct alias *)b)->name);
}

static void merge_aliases(struct symbol_table *t)
{
    /* Each of a group gets the chosen number, which keeps the table's order and links as they are. */
    struct range *items = t->functions.items;
    for (size_t first = 0, end = 0; first < t->functions.count; first = end) {
        while (end < t->functions.count && items[end].start == items[first].start && items[end].end == items[first].end)
            end++;
        if (end - first == 1) continue;
        uint32_t chosen = choose_among(t, items + first, end - first);
        for (size_t i = first; i < end; i++) items[i].value = chosen;
    }
    if (t->alias_count) qsort(t->aliases, t->alias_count, sizeof *t->aliases, compare_aliases);
}

struct symbol_table *symbol_table_open(struct elf_file *f)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section_of_type(f, SHT_SYMTAB, &header);
    if (!section) section = elf_file_section_of_type(f, SHT_DYNSYM, &header);
    struct symbol_table *t = section ? calloc(1, sizeof *t) : NULL;
    if (!t) return NULL;
    t->symbols = elf_getdata(section, NULL);
    t->names = elf_getdata(elf_getscn(f->elf, header.sh_link), NULL);
    if (!elf_file_unchanged(f) || !t->symbols || !t->names || !t->names->d_buf || !t->names->d_size ||
        ((const char *)t->names->d_buf)[t->names->d_size - 1] != '\0' || !add_functions(t)) {
        symbol_table_close(t);
        return NULL;
    }
    ranges_sort(&t->functions);
    merge_aliases(t);
    return t;
}

void symbol_table_close(struct symbol_table *t)
{
    if (!t) return;
    ranges_free(&t->functions);
    free(t->aliases);
    free(t);
}

const char *symbol_table_find(const struct symbol_table *t, uint64_t address)
{
    GElf_Sym symbol;
    const struct range *found = t ? ranges_find(&t->functions, address) : NULL;
    return found ? name_of(t, found->value, &symbol) : NULL;
}

const char *symbol_table_public_name(const struct symbol_table *t, const char *name)
{
    if (!t || !t->alias_count) return NULL;
    const struct alias *found =
        bsearch(&(struct alias){.name = name}, t->aliases, t->alias_count, sizeof *t->aliases, compare_aliases);
    return found ? found->public_name : NULL;
}
