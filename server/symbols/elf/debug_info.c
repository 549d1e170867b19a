#include "server/symbols/elf/debug_info.h"

#include "proto/base/array.h"
#include "server/symbols/common/demangle.h"
#include "server/symbols/elf/debug_names.h"

#include <ctype.h>
#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING = 1024, NO_CALLER = INT32_MAX };

/* What all the copies of a function in one unit share. */
struct function {
    const char *name; /* Or NULL. */
    const char *file;
    bool name_is_partial; /* It lacks scopes or parameters that the symbol table may have. */
    const void *declaration;
    uint32_t line, column;
};

/* A function's own code, or one place where it is inlined. The rest is filled in when an address first falls in it. */
struct scope {
    Dwarf_Die die;
    uint32_t caller; /* The scope that it is inlined into. */
    uint32_t call_line;
    const char *call_file;
    const struct function *function;
};

struct unit {
    struct unit *next;
    ARRAY(struct scope) scopes; /* A caller comes before what is inlined into it. */
    struct ranges code;         /* Values index scopes. */
    bool is_c_or_cxx;
};

struct debug_info {
    struct debug_tree tree;
    const struct symbol_table *table;
    struct unit *units;
};

static bool add_scope(struct debug_info *d, struct unit *unit, Dwarf_Die *die, uint32_t caller)
{
    return array_try_push(&unit->scopes, (struct scope){.die = *die, .caller = caller}) &&
           debug_units_add_code(d->tree.units, die, &unit->code, (uint32_t)unit->scopes.count - 1);
}

static void index_children(struct debug_info *d, struct unit *unit, Dwarf_Die *parent, uint32_t caller,
                           bool in_function, int depth)
{
    Dwarf_Die die;
    if (depth > MAX_NESTING) return;
    for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
        uint32_t next = (uint32_t)unit->scopes.count;
        switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram:
            /* Even a function with no code of its own may hold a lambda that has some. */
            index_children(d, unit, &die, add_scope(d, unit, &die, NO_CALLER) ? next : NO_CALLER, true, depth + 1);
            break;
        case DW_TAG_inlined_subroutine:
            /* One in a discarded function can have addresses that look real. */
            if (caller != NO_CALLER && add_scope(d, unit, &die, caller))
                index_children(d, unit, &die, next, true, depth + 1);
            break;
        case DW_TAG_structure_type:
        case DW_TAG_class_type:
        case DW_TAG_union_type:
            /* Classes are most of a unit, and C++ compilers put code only in those local to a function. */
            if (in_function || !unit->is_c_or_cxx) index_children(d, unit, &die, NO_CALLER, in_function, depth + 1);
            break;
        case DW_TAG_namespace:
        case DW_TAG_module:
        case DW_TAG_lexical_block:
        case DW_TAG_try_block:
        case DW_TAG_catch_block: index_children(d, unit, &die, caller, in_function, depth + 1); break;
        default: break;
        }
    }
}

static struct unit *indexed_unit(struct debug_info *d, Dwarf_Die *root)
{
    struct unit *unit = (struct unit *)memo_get(d->tree.memo, MEMO_SCOPES, root->addr);
    if (unit) return unit;
    unit = memo_alloc(d->tree.memo, sizeof *unit);
    if (!unit) return NULL;
    Dwarf_Die contents = debug_units_contents(d->tree.units, root);
    uint64_t language = debug_number(&contents, DW_AT_language);
    *unit = (struct unit){.next = d->units, .is_c_or_cxx = language != DW_LANG_Rust && language != DW_LANG_D};
    d->units = unit;
    index_children(d, unit, &contents, NO_CALLER, false, 0);
    ranges_sort(&unit->code);
    memo_put(d->tree.memo, MEMO_SCOPES, root->addr, unit);
    return unit;
}

static bool is_reserved(const char *name)
{
    return name && name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1]));
}

static void name_function(struct debug_info *d, Dwarf_Die *die, struct function *f)
{
    const char *linkage = debug_names_linkage(&d->tree, die);
    if (linkage && demangle_is_mangled(linkage)) {
        f->name = demangle(d->tree.memo, linkage);
        return;
    }
    if (!linkage && (f->name = debug_names_spell(&d->tree, die))) return;
    const char *name = debug_tree_text(&d->tree, die, DW_AT_name);
    if (!name) name = linkage;
    if (!name) return;
    f->name_is_partial = true;
    /* Folding identical functions makes aliases too, so only the C library's reserved names give way to theirs. */
    const char *public_name =
        is_reserved(name) || is_reserved(linkage) ? symbol_table_public_name(d->table, linkage ? linkage : name) : NULL;
    f->name = demangle(d->tree.memo, public_name ? public_name : name);
}

static const struct function *function_of(struct debug_info *d, Dwarf_Die *copy)
{
    static const struct function unknown;
    Dwarf_Die die, origin;
    if (!debug_units_follow(d->tree.units, copy, DW_AT_abstract_origin, &die)) die = *copy;
    const struct function *known = memo_get(d->tree.memo, MEMO_FUNCTION, die.addr);
    if (known) return known;
    struct function *f = memo_alloc(d->tree.memo, sizeof *f);
    if (!f) return &unknown;
    debug_tree_origin_with(&d->tree, &die, 0, &origin);
    *f = (struct function){.declaration = origin.addr};
    name_function(d, &die, f);
    if (debug_tree_origin_with(&d->tree, &die, DW_AT_decl_line, &origin))
        f->line = (uint32_t)debug_number(&origin, DW_AT_decl_line);
    if (debug_tree_origin_with(&d->tree, &die, DW_AT_decl_column, &origin))
        f->column = (uint32_t)debug_number(&origin, DW_AT_decl_column);
    /* gcc gives a lambda's place to its class alone. */
    Dwarf_Die owner;
    if (debug_tree_origin_with(&d->tree, &die, DW_AT_decl_file, &origin)) {
        f->file = debug_units_file(d->tree.units, &origin, DW_AT_decl_file);
    } else if (debug_tree_parent(&d->tree, &origin, &owner)) {
        f->file = debug_units_file(d->tree.units, &owner, DW_AT_decl_file);
        if (!f->line) f->line = (uint32_t)debug_number(&owner, DW_AT_decl_line);
    }
    return memo_put(d->tree.memo, MEMO_FUNCTION, die.addr, f);
}

static struct scope *filled_scope(struct debug_info *d, struct unit *unit, uint32_t index)
{
    struct scope *scope = &unit->scopes.items[index];
    if (scope->function) return scope;
    scope->function = function_of(d, &scope->die);
    scope->call_file = debug_units_file(d->tree.units, &scope->die, DW_AT_call_file);
    scope->call_line = (uint32_t)debug_number(&scope->die, DW_AT_call_line);
    return scope;
}

/* gcc splits a function and may then inline the part again, which looks like a call to itself from its own name. */
static bool is_part_of(struct scope *scope, const struct scope *caller)
{
    const struct function *f = scope->function;
    return f->declaration == caller->function->declaration && f->column && scope->call_line == f->line &&
           debug_number(&scope->die, DW_AT_call_column) == f->column;
}

/* The address has several symbols if functions were folded, and the entry and its lines are those of only one. */
static const char *whole_name(struct debug_info *d, const char *bare, uint64_t address)
{
    const char *symbol, *first = NULL;
    bool all_alike = true;
    for (size_t i = 0; (symbol = symbol_table_name_at(d->table, address, i)); i++) {
        const char *whole = demangle(d->tree.memo, symbol);
        if (demangle_has_bare_name(whole, bare)) return demangle_is_mangled(symbol) ? whole : bare;
        if (!first) first = whole;
        all_alike &= demangle_is_mangled(symbol) && strcmp(whole, first) == 0;
    }
    return first && all_alike ? first : bare;
}

static const char *outermost_name(struct debug_info *d, const struct function *f, uint64_t address)
{
    if (f && f->name) return f->name_is_partial ? whole_name(d, f->name, address) : f->name;
    const char *symbol = symbol_table_find(d->table, address);
    return symbol ? demangle(d->tree.memo, symbol) : NULL;
}

static uint32_t innermost_scope(const struct unit *unit, uint64_t address)
{
    uint32_t found = NO_CALLER;
    for (const struct range *r = ranges_find(&unit->code, address); r; r = ranges_find_next(&unit->code, r, address))
        if (found == NO_CALLER || r->value > found) found = r->value;
    return found;
}

size_t debug_info_lookup(struct debug_info *d, uint64_t address, struct symbol out[SYMBOLS_MAX_INLINE_DEPTH])
{
    Dwarf_Die root;
    struct unit *unit = debug_units_find(d->tree.units, address, &root) ? indexed_unit(d, &root) : NULL;
    if (!unit) return 0;
    uint32_t index = innermost_scope(unit, address), outermost = index;
    while (outermost != NO_CALLER && unit->scopes.items[outermost].caller != NO_CALLER)
        outermost = unit->scopes.items[outermost].caller;
    const struct function *owner = outermost == NO_CALLER ? NULL : filled_scope(d, unit, outermost)->function;
    struct debug_place place = debug_units_place(d->tree.units, &root, address,
                                                 owner ? &(struct debug_place){owner->file, owner->line} : NULL);
    const char *file = place.file;
    uint32_t line = place.line;

    size_t count = 0;
    struct scope *scope = index == NO_CALLER ? NULL : filled_scope(d, unit, index);
    for (struct scope *caller; scope && scope->caller != NO_CALLER; scope = caller) {
        caller = filled_scope(d, unit, scope->caller);
        if (is_part_of(scope, caller)) continue;
        /* The last place is kept for the function that the code belongs to. */
        if (scope->function->name && count < SYMBOLS_MAX_INLINE_DEPTH - 1)
            out[count++] = (struct symbol){scope->function->name, file, scope->function->file, line, true};
        file = scope->call_file;
        line = scope->call_line;
    }
    const char *name = outermost_name(d, scope ? scope->function : NULL, address);
    if (!name) return 0;
    out[count++] = (struct symbol){name, file, scope ? scope->function->file : NULL, line, false};
    return count;
}

const char *debug_info_problem(const struct debug_info *d)
{
    return debug_units_problem(d->tree.units);
}

struct debug_info *debug_info_open(const struct symbols_request *request, const struct elf_files *files,
                                   const struct symbol_table *table, struct memo *memo)
{
    struct debug_info *d = calloc(1, sizeof *d);
    if (!d) return NULL;
    d->table = table;
    d->tree = (struct debug_tree){debug_units_open(request, files, memo), memo};
    if (d->tree.units) return d;
    free(d);
    return NULL;
}

void debug_info_close(struct debug_info *d)
{
    if (!d) return;
    for (struct unit *unit = d->units; unit; unit = unit->next) {
        free(unit->scopes.items);
        ranges_free(&unit->code);
    }
    debug_units_close(d->tree.units);
    free(d);
}
