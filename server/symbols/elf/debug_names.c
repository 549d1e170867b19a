#include "server/symbols/elf/debug_names.h"

#include "server/symbols/common/demangle.h"

#include <dwarf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/array.h"
#include "proto/base/text.h"

/* Damaged entries may refer to each other in a ring. */
enum { MAX_DEPTH = 64, MAX_STEPS = 20000 };

struct speller {
    const struct debug_tree *tree;
    struct bytes out;
    bool lacked_memory;
    int depth, steps;
};

static void put_entity(struct speller *s, Dwarf_Die *die);
static void put_type(struct speller *s, Dwarf_Die *owner);

const char *debug_names_linkage(const struct debug_tree *t, Dwarf_Die *die)
{
    const char *name = debug_tree_text(t, die, DW_AT_linkage_name);
    return name ? name : debug_tree_text(t, die, DW_AT_MIPS_linkage_name);
}

static void put(struct speller *s, const char *text)
{
    struct heapwire_error err;
    s->lacked_memory |= bytes_append(&s->out, text, strlen(text), &err) < 0;
}

static bool enter(struct speller *s)
{
    if (s->depth >= MAX_DEPTH || s->steps >= MAX_STEPS || s->out.count > DEMANGLE_MAX_BYTES) return false;
    s->depth++;
    s->steps++;
    return true;
}

static bool is_class(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* The type of owner, without typedefs, and if asked without const and volatile. False for void. */
static bool type_of(struct speller *s, Dwarf_Die *owner, bool unqualified, Dwarf_Die *out)
{
    *out = *owner;
    for (int step = 0; step < MAX_DEPTH; step++) {
        Dwarf_Die target;
        if (!debug_units_follow(s->tree->units, out, DW_AT_type, &target)) return false;
        int tag = dwarf_tag(&target);
        /* An unnamed struct goes by the name of its typedef. */
        bool unnamed = (is_class(tag) || tag == DW_TAG_enumeration_type) && !dwarf_hasattr(&target, DW_AT_name);
        const char *alias = unnamed && dwarf_tag(out) == DW_TAG_typedef ? debug_text(out, DW_AT_name) : NULL;
        if (alias && dwarf_hasattr(&target, DW_AT_linkage_name)) return true;
        *out = target;
        bool qualifier = tag == DW_TAG_const_type || tag == DW_TAG_volatile_type;
        if (tag != DW_TAG_typedef && tag != DW_TAG_restrict_type && !(qualifier && unqualified)) return true;
    }
    return false;
}

static const char *usual_spelling(const char *name)
{
    static const char *const pairs[][2] = {{"long int", "long"},
                                           {"long unsigned int", "unsigned long"},
                                           {"short int", "short"},
                                           {"short unsigned int", "unsigned short"},
                                           {"long long int", "long long"},
                                           {"long long unsigned int", "unsigned long long"},
                                           {"__int128 unsigned", "unsigned __int128"}};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        if (strcmp(name, pairs[i][0]) == 0) return pairs[i][1];
    return name;
}

static void put_known_type(struct speller *s, Dwarf_Die *type);

static void put_each_parameter(struct speller *s, Dwarf_Die *list, int *count, bool *is_const)
{
    if (!enter(s)) return;
    Dwarf_Die child, type, object;
    for (int end = dwarf_child(list, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_GNU_formal_parameter_pack) {
            put_each_parameter(s, &child, count, is_const);
        } else if (tag == DW_TAG_unspecified_parameters) {
            put(s, (*count)++ ? ", ..." : "...");
        } else if (tag != DW_TAG_formal_parameter || !type_of(s, &child, true, &type)) {
            continue;
        } else if (dwarf_hasattr(&child, DW_AT_artificial)) {
            *is_const |= type_of(s, &type, false, &object) && dwarf_tag(&object) == DW_TAG_const_type;
        } else {
            if ((*count)++) put(s, ", ");
            put_known_type(s, &type);
        }
    }
    s->depth--;
}

/* Returns whether the function is a const method. */
static bool put_parameters(struct speller *s, Dwarf_Die *function)
{
    int count = 0;
    bool is_const = false;
    put(s, "(");
    put_each_parameter(s, function, &count, &is_const);
    put(s, ")");
    return is_const;
}

static void put_pointer(struct speller *s, Dwarf_Die *pointer, const char *sign)
{
    Dwarf_Die target, owner;
    bool to_function = type_of(s, pointer, false, &target) && dwarf_tag(&target) == DW_TAG_subroutine_type;
    put_type(s, to_function ? &target : pointer);
    if (to_function) put(s, " (");
    if (debug_units_follow(s->tree->units, pointer, DW_AT_containing_type, &owner)) {
        if (!to_function) put(s, " ");
        put_entity(s, &owner);
        put(s, "::");
    }
    put(s, sign);
    if (!to_function) return;
    put(s, ")");
    if (put_parameters(s, &target)) put(s, " const");
}

static void put_known_type(struct speller *s, Dwarf_Die *type)
{
    if (!enter(s)) return;
    int tag = dwarf_tag(type);
    switch (tag) {
    case DW_TAG_pointer_type:
    case DW_TAG_ptr_to_member_type: put_pointer(s, type, "*"); break;
    case DW_TAG_reference_type: put_pointer(s, type, "&"); break;
    case DW_TAG_rvalue_reference_type: put_pointer(s, type, "&&"); break;
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_array_type:
        put_type(s, type);
        put(s, tag == DW_TAG_const_type ? " const" : tag == DW_TAG_volatile_type ? " volatile" : " []");
        break;
    default: put_entity(s, type);
    }
    s->depth--;
}

static void put_type(struct speller *s, Dwarf_Die *owner)
{
    Dwarf_Die type;
    if (type_of(s, owner, false, &type))
        put_known_type(s, &type);
    else
        put(s, "void");
}

/* A lambda's type is an unnamed class with an operator(). */
static bool is_lambda(struct speller *s, Dwarf_Die *die, Dwarf_Die *call)
{
    if (!is_class(dwarf_tag(die)) || dwarf_hasattr(die, DW_AT_name)) return false;
    const struct debug_children *members = debug_tree_children(s->tree, die);
    for (size_t i = 0; i < members->count; i++) {
        *call = members->items[i];
        const char *name = debug_text(call, DW_AT_name);
        if (name && text_starts_with(name, "operator()")) return true;
    }
    return false;
}

static uint64_t source_position(Dwarf_Die *die)
{
    return debug_number(die, DW_AT_decl_line) << 32 | debug_number(die, DW_AT_decl_column);
}

/* Lambdas are numbered in the order of the source, which unlike their lines survives most edits. */
static unsigned count_lambdas_before(struct speller *s, Dwarf_Die *scope, uint64_t position)
{
    if (!enter(s)) return 0;
    unsigned count = 0;
    const struct debug_children *children = debug_tree_children(s->tree, scope);
    for (size_t i = 0; i < children->count; i++) {
        Dwarf_Die child = children->items[i], call;
        if (dwarf_tag(&child) == DW_TAG_lexical_block)
            count += count_lambdas_before(s, &child, position);
        else if (is_lambda(s, &child, &call))
            count += source_position(&child) < position;
    }
    s->depth--;
    return count;
}

static void put_unnamed(struct speller *s, Dwarf_Die *die, Dwarf_Die *parent)
{
    Dwarf_Die call;
    if (dwarf_tag(die) == DW_TAG_namespace) {
        put(s, "(anonymous namespace)");
    } else if (is_lambda(s, die, &call)) {
        put(s, "{lambda");
        put_parameters(s, &call);
        char number[16];
        snprintf(number, sizeof number, "#%u}", 1 + count_lambdas_before(s, parent, source_position(die)));
        put(s, number);
    } else {
        put(s, "{unnamed type}");
    }
}

/* main() and extern "C" functions, and those that the compiler makes to run constructors. */
static bool has_plain_name(const struct debug_tree *t, Dwarf_Die *declaration)
{
    const char *name = debug_text(declaration, DW_AT_name);
    if (!name || strchr(name, '<')) return false;
    if (!dwarf_hasattr(declaration, DW_AT_external) && !dwarf_hasattr(declaration, DW_AT_artificial)) return false;
    Dwarf_Die inner = *declaration, outer;
    for (; debug_tree_parent(t, &inner, &outer); inner = outer)
        if (dwarf_tag(&outer) != DW_TAG_namespace || !dwarf_hasattr(&outer, DW_AT_name)) return false;
    return true;
}

static void put_qualified(struct speller *s, Dwarf_Die *declaration)
{
    Dwarf_Die parent;
    if (debug_tree_parent(s->tree, declaration, &parent)) {
        put_entity(s, &parent);
        put(s, "::");
    } else if (!dwarf_diecu(declaration, &parent, NULL, NULL)) {
        return;
    }
    const char *name = debug_text(declaration, DW_AT_name);
    if (name)
        put(s, usual_spelling(name));
    else
        put_unnamed(s, declaration, &parent);
    if (dwarf_tag(declaration) == DW_TAG_subprogram && put_parameters(s, declaration)) put(s, " const");
}

/* A namespace, a type or a function. */
static void put_entity(struct speller *s, Dwarf_Die *die)
{
    if (!enter(s)) return;
    Dwarf_Die declaration;
    debug_tree_origin_with(s->tree, die, 0, &declaration);
    bool is_function = dwarf_tag(&declaration) == DW_TAG_subprogram;
    const char *linkage = is_function ? debug_names_linkage(s->tree, die) : NULL;
    if (linkage)
        put(s, demangle(s->tree->memo, linkage));
    else if (is_function && has_plain_name(s->tree, &declaration))
        put(s, debug_text(&declaration, DW_AT_name));
    else
        put_qualified(s, &declaration);
    s->depth--;
}

static bool is_in_full_cxx_unit(const struct debug_tree *t, Dwarf_Die *die)
{
    Dwarf_Die root;
    if (!dwarf_diecu(die, &root, NULL, NULL)) return false;
    uint64_t language = debug_number(&root, DW_AT_language);
    if (language != DW_LANG_C_plus_plus && language != DW_LANG_C_plus_plus_03 && language != DW_LANG_C_plus_plus_11 &&
        language != DW_LANG_C_plus_plus_14)
        /* dwz's partial units have no language, but only C++ puts a function inside something. */
        return language == 0 && debug_tree_parent(t, die, &root);
    const struct debug_children *children = debug_tree_children(t, &root);
    for (size_t i = 0; i < children->count; i++) {
        Dwarf_Die child = children->items[i];
        if (dwarf_tag(&child) != DW_TAG_subprogram && dwarf_tag(&child) != DW_TAG_variable) return true;
    }
    return false;
}

const char *debug_names_spell(const struct debug_tree *t, Dwarf_Die *function)
{
    Dwarf_Die declaration;
    debug_tree_origin_with(t, function, 0, &declaration);
    const char *known = memo_get(t->memo, MEMO_NAME, declaration.addr);
    if (known) return known;
    if (!debug_text(&declaration, DW_AT_name) || !is_in_full_cxx_unit(t, &declaration) ||
        has_plain_name(t, &declaration))
        return NULL;
    struct speller s = {.tree = t};
    put_qualified(&s, &declaration);
    const char *text = s.out.items ? (const char *)s.out.items : "";
    const char *name = s.lacked_memory ? NULL : memo_copy_text(t->memo, text, s.out.count);
    free(s.out.items);
    return memo_put(t->memo, MEMO_NAME, declaration.addr, name);
}
