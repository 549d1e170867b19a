/* tree_fold.h: boils one root of a tree down to the rows that matter.
 *
 * Branches below a threshold are left out, and a run of calls that no longer forks becomes one row. A row has the
 * totals of its last function, so they are exact for the path that it shows. */
#ifndef HEAPWIRE_TOOLS_CLI_OUTPUT_TREE_FOLD_H
#define HEAPWIRE_TOOLS_CLI_OUTPUT_TREE_FOLD_H

#include "tools/cli/output/tree.h"

enum { FOLD_MAX_ROWS = 256 };

struct fold_row {
    uint32_t head, tail; /* The first and last node of the run. A rest has its parent's tail. */
    size_t depth;        /* 0 for the root. */
    bool last;           /* Among its siblings. */
    bool rest;           /* Not a run, but the sum of what was left out beside its siblings. */
    bool hides;          /* There is more below it, of which nothing is shown. */
    uint64_t values[TREE_VALUE_COUNT];
};

struct fold {
    const struct tree *tree;
    double weights[TREE_VALUE_COUNT]; /* How much each value counts towards a node's share of its root. */
    const bool *closed;               /* Per node: nothing below it is to be shown. */
    double threshold;                 /* The smallest share to show. */

    struct fold_row rows[FOLD_MAX_ROWS];
    size_t row_count;
    bool left_out;
};

/* For fold.closed. It closes the calls into the standard library that never lead back to the title's own code, unless
 * the tree is inverted and so begins inside them. The caller frees it. */
bool *fold_find_closed(const struct tree *tree, bool inverted);

/* Fills the rows. Returns false if they do not hold all that is above the threshold. */
bool fold_root(struct fold *fold, uint32_t root);

#endif
