#include "tools/cli/output/tree_fold.h"

#include <stdlib.h>
#include <string.h>

#include "proto/wire/runtime.h"
#include "tools/analysis/base/memory.h"

/* A rest that is less than both of these, as a share of its root and of its parent, is not worth a row. */
#define REST_OF_ROOT 0.01
#define REST_OF_PARENT 0.2

struct walk {
    struct fold *fold;
    const struct tree_node *nodes;
    double factors[TREE_VALUE_COUNT];
};

static double share(const struct walk *w, const uint64_t *values)
{
    double sum = 0;
    for (int i = 0; i < TREE_VALUE_COUNT; i++) sum += w->factors[i] * (double)values[i];
    return sum;
}

/* The first node from `at` on, among the children of `parent`, that is large enough to show, or else parent's end. */
static uint32_t next_shown(const struct walk *w, uint32_t parent, uint32_t at)
{
    while (at < w->nodes[parent].end && share(w, w->nodes[at].values) < w->fold->threshold) at = w->nodes[at].end;
    return at;
}

/* A run may shed no more than the threshold on its way, or a large part would vanish between two rows. */
static uint32_t end_of_run(const struct walk *w, uint32_t head)
{
    double least = share(w, w->nodes[head].values) - w->fold->threshold;
    uint32_t tail = head;
    while (!w->nodes[tail].label && !w->fold->closed[tail]) {
        uint32_t child = next_shown(w, tail, tail + 1), end = w->nodes[tail].end;
        if (child == end || next_shown(w, tail, w->nodes[child].end) != end) break;
        if (share(w, w->nodes[child].values) < least) break;
        if (w->fold->threshold == 0 &&
            memcmp(w->nodes[child].values, w->nodes[head].values, sizeof w->nodes[head].values) != 0)
            break;
        tail = child;
    }
    return tail;
}

static struct fold_row *add_row(struct fold *fold, struct fold_row row, const uint64_t *values)
{
    if (fold->row_count == FOLD_MAX_ROWS) return NULL;
    memcpy(row.values, values, sizeof row.values);
    fold->rows[fold->row_count] = row;
    return &fold->rows[fold->row_count++];
}

/* Each level adds a row first, so FOLD_MAX_ROWS bounds the recursion. */
static bool add_children(const struct walk *w, struct fold_row *parent) // NOLINT(misc-no-recursion)
{
    const struct tree_node *nodes = w->nodes;
    uint64_t rest[TREE_VALUE_COUNT] = {0};
    struct fold_row *previous = NULL;
    bool has_rest = false;
    for (uint32_t child = parent->tail + 1; child < nodes[parent->tail].end; child = nodes[child].end) {
        const struct tree_node *shown = NULL;
        if (!w->fold->closed[parent->tail] && share(w, nodes[child].values) >= w->fold->threshold) {
            uint32_t tail = end_of_run(w, child);
            shown = &nodes[tail];
            previous = add_row(w->fold, (struct fold_row){.head = child, .tail = tail, .depth = parent->depth + 1},
                               shown->values);
            if (!previous || !add_children(w, previous)) return false;
        }
        for (int i = 0; i < TREE_VALUE_COUNT; i++) {
            rest[i] += nodes[child].values[i] - (shown ? shown->values[i] : 0);
            has_rest |= rest[i] != 0;
        }
    }
    w->fold->left_out |= has_rest;
    parent->hides = nodes[parent->tail].truncated || (has_rest && !previous);
    if (previous && (share(w, rest) >= REST_OF_ROOT || share(w, rest) > REST_OF_PARENT * share(w, parent->values))) {
        previous =
            add_row(w->fold, (struct fold_row){.tail = parent->tail, .rest = true, .depth = parent->depth + 1}, rest);
        if (!previous) return false;
    }
    if (previous) previous->last = true;
    return true;
}

bool *fold_find_closed(const struct tree *tree, bool inverted)
{
    bool *closed = memory_zeroed(tree->node_count, sizeof *closed);
    if (inverted) return closed;
    bool *runtime = memory_zeroed(tree->stack_frames.count, sizeof *runtime);
    for (size_t i = 0; i < tree->stack_frames.count; i++) runtime[i] = runtime_has_frame(&tree->stack_frames.items[i]);
    size_t next_own = tree->node_count;
    for (size_t i = tree->node_count; i-- > 0;) {
        const struct tree_node *node = &tree->nodes[i];
        if (node->label || node->truncated || node->stack_frame >= tree->stack_frames.count ||
            !runtime[node->stack_frame])
            next_own = i;
        closed[i] = next_own >= node->end;
    }
    free(runtime);
    return closed;
}

bool fold_root(struct fold *fold, uint32_t root)
{
    struct walk w = {.fold = fold, .nodes = fold->tree->nodes};
    const uint64_t *totals = w.nodes[root].values;
    double weight_sum = 0;
    for (int i = 0; i < TREE_VALUE_COUNT; i++) weight_sum += totals[i] ? fold->weights[i] : 0;
    for (int i = 0; i < TREE_VALUE_COUNT; i++)
        if (totals[i] && weight_sum > 0) w.factors[i] = fold->weights[i] / weight_sum / (double)totals[i];

    fold->row_count = 0;
    fold->left_out = false;
    struct fold_row *row = add_row(fold, (struct fold_row){.head = root, .tail = root, .last = true}, totals);
    return row && add_children(&w, row);
}
