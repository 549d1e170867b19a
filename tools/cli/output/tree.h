/* tree.h: takes in the pages of a stack tree, and either keeps it or passes it on as JSON. */
#ifndef HEAPWIRE_TOOLS_CLI_OUTPUT_TREE_H
#define HEAPWIRE_TOOLS_CLI_OUTPUT_TREE_H

#include "proto/base/error.h"
#include "tools/analysis/session/stack_frames.h"
#include "tools/cli/write/json.h"

enum tree_value {
    TREE_UNFREED_BYTES,
    TREE_UNFREED_COUNT,
    TREE_ALLOCATED_BYTES,
    TREE_ALLOCATION_COUNT,
    TREE_FREED_BYTES,
    TREE_FREE_COUNT,
    TREE_UNFREED_CHANGE, /* These three have a sign, and so cannot be weights. */
    TREE_ALLOCATED_CHANGE,
    TREE_COUNT_CHANGE,
    TREE_VALUE_COUNT,
};

/* Nodes lie depth first. So the children of node i start at i + 1, each one's `end` is the next, and i's own `end`
 * follows the last. */
struct tree_node {
    uint64_t values[TREE_VALUE_COUNT];
    uint64_t *errors; /* By value, if they are estimates. Otherwise NULL. */
    char *label;      /* Of an allocator, a heap or a tag. NULL for a frame. */
    uint32_t parent, end, stack_frame;
    uint16_t within_noise; /* A bit for each value that is a change which chance can explain. */
    bool custom;           /* The root of one of the title's allocators. */
    bool truncated;        /* It has children below the depth asked for. */
};

/* Starts zeroed but for `json` and `frees`. */
struct tree {
    struct json_writer *json; /* If set, nodes go into its open array as they come, and are not kept. */
    bool frees;

    struct stack_frames stack_frames;
    struct tree_node *nodes;
    size_t node_count, node_capacity;
    uint32_t *path; /* From a root to the latest node. */
    size_t path_length, path_capacity;
};

/* The tree is whole once the last page has been added. */
int tree_add_page(struct tree *tree, const Heapwire__Response *page, struct heapwire_error *err);

void tree_release(struct tree *tree);

#endif
