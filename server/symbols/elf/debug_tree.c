#include "server/symbols/elf/debug_tree.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/array.h"
#include "proto/base/search.h"

/* Real chains have two or three steps. Damaged ones may loop. */
enum { MAX_ORIGIN_STEPS = 8, MAX_NESTING = 256 };

const struct debug_children *debug_tree_children(const struct debug_tree *t, Dwarf_Die *die)
{
    static const struct debug_children none;
    const struct debug_children *known = memo_get(t->memo, MEMO_CHILDREN, die->addr);
    if (known) return known;
    Dwarf_Die child;
    ARRAY(Dwarf_Die) found = {0};
    for (int end = dwarf_child(die, &child); !end && array_try_push(&found, child);)
        end = dwarf_siblingof(&child, &child);
    size_t size_bytes = found.count * sizeof child;
    struct debug_children *children = found.count ? memo_alloc(t->memo, sizeof *children + size_bytes) : NULL;
    if (children) {
        children->count = found.count;
        memcpy(children->items, found.items, size_bytes);
    }
    free(found.items);
    return children ? memo_put(t->memo, MEMO_CHILDREN, die->addr, children) : &none;
}

bool debug_tree_parent(const struct debug_tree *t, Dwarf_Die *die, Dwarf_Die *out)
{
    const char *wanted = die->addr;
    Dwarf_Die around;
    bool found = false;
    if (!dwarf_diecu(die, &around, NULL, NULL)) return false;
    for (int depth = 0; depth < MAX_NESTING; depth++) {
        const struct debug_children *children = debug_tree_children(t, &around);
        size_t after;
        SEARCH(after, children->count, (const char *)children->items[after].addr <= wanted);
        if (after == 0) return false;
        around = children->items[after - 1];
        if (around.addr == wanted) return found;
        if (dwarf_tag(&around) == DW_TAG_lexical_block) continue;
        *out = around;
        found = true;
    }
    return false;
}

bool debug_tree_origin_with(const struct debug_tree *t, Dwarf_Die *die, unsigned attribute, Dwarf_Die *out)
{
    *out = *die;
    for (int step = 0; step < MAX_ORIGIN_STEPS; step++) {
        if (attribute && dwarf_hasattr(out, attribute)) return true;
        if (!debug_units_follow(t->units, out, DW_AT_abstract_origin, out) &&
            !debug_units_follow(t->units, out, DW_AT_specification, out))
            break;
    }
    return attribute == 0;
}

const char *debug_tree_text(const struct debug_tree *t, Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Die origin;
    return debug_tree_origin_with(t, die, attribute, &origin) ? debug_text(&origin, attribute) : NULL;
}
