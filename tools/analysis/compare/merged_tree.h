/* merged_tree.h: a comparison as one stack tree, whose nodes have their totals both before and after. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_COMPARE_MERGED_TREE_H
#define HEAPWIRE_TOOLS_ANALYSIS_COMPARE_MERGED_TREE_H

#include "tools/analysis/compare/compare.h"

/* Nodes lie depth first: a root per allocator, and siblings in the comparison's order. So the children of node i start
 * at i + 1, each one's `end` is the next, and i's own `end` follows the last. */
struct merged_node {
    struct compare_totals totals; /* Of all stacks through it, changed or not. */
    uint64_t
        gross_change[COMPARE_VALUES]; /* Those stacks' changes added up without their signs, so none cancels another. */
    uint32_t parent, end, depth;      /* A root has depth 0, and its parent means nothing. */
    uint32_t allocator;               /* Index into the comparison's allocators. */
    uint32_t stack_frame;             /* Below a root: index into its frames, with the line of the largest change. */
    bool unmatched;                   /* It stands for any frames without symbols that cannot be matched. */
    bool differs;                     /* A stack through it does, or among estimates it or a node below it. */
    uint8_t changed_values;           /* Of estimates: a bit for each that changed by more than chance. */
    bool truncated;                   /* It has children below the depth asked for. */
};

struct merged_tree {
    ARRAY_FIELDS(struct merged_node);
};

struct merged_tree_options {
    bool invert;    /* From the allocating function outward. */
    bool unchanged; /* Also the branches in which no stack differs. */
    uint32_t depth; /* Levels of frames to keep. 0 keeps all. */
};

/* The caller frees out->items, also after a failure. */
int merged_tree_build(const struct comparison *c, struct merged_tree_options options, struct merged_tree *out,
                      struct heapwire_error *err);

#endif
