#include "tools/analysis/compare/merged_tree.h"

#include <stdlib.h>

#include "proto/base/map.h"
#include "proto/base/numbers.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/base/sort.h"
#include "tools/analysis/compare/chance.h"
#include "tools/analysis/compare/functions.h"

struct builder {
    const struct comparison *c;
    struct merged_tree_options options;
    struct heapwire_error *err;
    struct merged_tree nodes; /* As they were made, so a parent comes before its children. */
    struct map children;      /* By the parent plus 1 and the function, or by a root's allocator: the node plus 1. */
};

/* Sets *at to the node plus 1, or to 0 if there is none and none is to be made. */
static int step(struct builder *b, uint32_t key, struct merged_node blank, bool may_add, uint32_t *at)
{
    uint64_t whole_key = (uint64_t)*at << 32 | key;
    *at = b->nodes.items ? (uint32_t)map_get(&b->children, whole_key) : 0;
    if (*at || !may_add) return 0;
    if (b->nodes.count == UINT32_MAX - 1) return error_set(b->err, HEAPWIRE_ELIMIT, "the tree has too many nodes");
    TRY(array_push(&b->nodes, b->err, blank));
    *at = (uint32_t)b->nodes.count;
    return map_put(&b->children, whole_key, *at, b->err);
}

static void add_to_node(struct merged_node *node, const struct compare_stack *s)
{
    compare_add(&node->totals, &s->totals);
    node->differs |= s->differs;
    for (int value = 0; (s->differs || !compare_is_sampled(&s->totals)) && value < COMPARE_VALUES; value++)
        node->gross_change[value] =
            add_capped(node->gross_change[value], (uint64_t)llabs(compare_change(&s->totals, value)));
}

static int add_stack(struct builder *b, const struct compare_stack *s)
{
    bool is_wanted = s->differs || b->options.unchanged;
    bool may_add =
        is_wanted || (compare_is_sampled(&s->totals) && compare_is_comparable(&b->c->allocators.items[s->allocator]));
    uint32_t at = 0;
    TRY(step(b, s->allocator, (struct merged_node){.allocator = s->allocator}, may_add, &at));
    for (size_t i = 0; at; i++) {
        struct merged_node *node = &b->nodes.items[at - 1];
        add_to_node(node, s);
        while (i < s->stack.count && compare_repeats(b->c, s->stack, b->options.invert ? i : s->stack.count - 1 - i))
            i++;
        if (i == s->stack.count) break;
        if (b->options.depth && node->depth == b->options.depth) {
            node->truncated |= is_wanted;
            break;
        }
        uint32_t stack_frame = s->stack.indexes[b->options.invert ? i : s->stack.count - 1 - i];
        uint32_t function = b->c->functions[stack_frame];
        struct merged_node child = {.parent = at - 1,
                                    .depth = node->depth + 1,
                                    .allocator = s->allocator,
                                    .stack_frame = stack_frame,
                                    .unmatched = function == FUNCTION_UNMATCHED};
        TRY(step(b, function, child, may_add, &at));
    }
    return 0;
}

/* Changes that are each within their stack's noise can add up to more than that of a caller. */
static void find_changed_sums(struct builder *b)
{
    for (size_t i = b->nodes.count; i-- > 0;) {
        struct merged_node *node = &b->nodes.items[i];
        if (!compare_is_sampled(&node->totals)) continue;
        bool differed = node->differs;
        for (int value = 0; value < COMPARE_VALUES; value++) {
            /* A node that a stack has put into the tree already is not picked by luck. */
            if (!chance_is_change(&node->totals, value, node->depth && !differed ? b->nodes.count : 1)) continue;
            node->differs = true;
            node->changed_values |= 1U << value;
            node->gross_change[value] =
                max_u64(node->gross_change[value], (uint64_t)llabs(compare_change(&node->totals, value)));
        }
        struct merged_node *parent = &b->nodes.items[node->depth ? node->parent : i];
        parent->differs |= node->differs;
        for (int value = 0; value < COMPARE_VALUES; value++)
            parent->gross_change[value] = max_u64(parent->gross_change[value], node->gross_change[value]);
    }
}

static void keep_differing(struct builder *b)
{
    uint32_t *indexes = memory_zeroed(b->nodes.count, sizeof *indexes), count = 0;
    for (size_t i = 0; i < b->nodes.count; i++) {
        struct merged_node node = b->nodes.items[i];
        if (!node.differs) continue;
        node.parent = indexes[node.parent];
        b->nodes.items[indexes[i] = count++] = node;
    }
    b->nodes.count = count;
    free(indexes);
}

/* By depth first, so that every parent has its place before its children get theirs. */
static int by_depth_and_change(const void *left, const void *right, void *builder)
{
    const struct builder *b = builder;
    uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
    const struct merged_node *x = &b->nodes.items[i], *y = &b->nodes.items[j];
    if (x->depth != y->depth) return compare_u64(x->depth, y->depth);
    if (!x->depth) return compare_u64(x->allocator, y->allocator);
    int order =
        x->parent != y->parent ? compare_u64(x->parent, y->parent) : compare_order(&x->totals, &y->totals, b->c->sort);
    return order ? order : compare_u64(i, j);
}

static int lay_out(struct builder *b, struct merged_tree *out)
{
    size_t count = b->nodes.count;
    TRY(array_extend(out, count, b->err));
    struct place {
        uint32_t size, index, next_child;
    } *places = memory_zeroed(count, sizeof *places);
    uint32_t *order = memory_zeroed(count, sizeof *order), next_root = 0;
    for (size_t i = count; i-- > 0;) {
        order[i] = (uint32_t)i;
        places[i].size++;
        if (b->nodes.items[i].depth) places[b->nodes.items[i].parent].size += places[i].size;
    }
    sort_items(order, count, sizeof *order, by_depth_and_change, b);
    for (size_t i = 0; i < count; i++) {
        struct merged_node node = b->nodes.items[order[i]];
        struct place *own = &places[order[i]];
        uint32_t *next = node.depth ? &places[node.parent].next_child : &next_root;
        own->index = *next;
        own->next_child = own->index + 1;
        node.end = *next += own->size;
        node.parent = node.depth ? places[node.parent].index : 0;
        out->items[own->index] = node;
    }
    free(order);
    free(places);
    return 0;
}

int merged_tree_build(const struct comparison *c, struct merged_tree_options options, struct merged_tree *out,
                      struct heapwire_error *err)
{
    *out = (struct merged_tree){0};
    struct builder b = {.c = c, .options = options, .err = err};
    int rc = 0;
    /* The stacks that differ come first, so the others find every node that they have to add to. */
    for (size_t i = 0; i < c->stacks.count && rc == 0; i++) rc = add_stack(&b, &c->stacks.items[i]);
    map_free(&b.children);
    if (rc == 0 && c->has_noise) find_changed_sums(&b);
    if (rc == 0 && c->has_noise && !options.unchanged) keep_differing(&b);
    if (rc == 0) rc = lay_out(&b, out);
    free(b.nodes.items);
    return rc;
}
