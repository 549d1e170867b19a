#include "tools/cli/output/tree.h"

#include <stdlib.h>
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/analysis/session/query.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/output/stack.h"

static void emit_node(struct tree *tree, const Heapwire__TreeNode *node)
{
    struct json_writer *w = tree->json;
    emit_object(w, NULL);
    if (node->kind == HEAPWIRE__TREE_NODE__KIND__KIND_FRAME) {
        stack_frame_emit_fields(w, stack_frames_get(&tree->stack_frames, node->frame));
    } else if (node->kind == HEAPWIRE__TREE_NODE__KIND__KIND_HEAP) {
        emit_string(w, "name", node->name);
        emit_hex(w, "heap", node->heap);
    } else if (node->kind == HEAPWIRE__TREE_NODE__KIND__KIND_TAG) {
        emit_string(w, "name", node->name);
        emit_string(w, "tag", node->tag);
    } else {
        emit_string(w, "allocator", node->allocator);
        emit_string(w, "name", node->name);
    }
    if (tree->frees) {
        emit_number(w, "free_count", query_totals(node->totals)->free_count);
        emit_number(w, "freed_bytes", query_totals(node->totals)->freed_bytes);
        estimate_emit_error(w, "free_count_error", query_totals(node->totals)->free_count_error);
        estimate_emit_error(w, "freed_bytes_error", query_totals(node->totals)->freed_bytes_error);
    } else {
        answer_emit_totals(w, node->totals);
    }
    if (node->truncated) emit_bool(w, "truncated", true);
    emit_array(w, "children");
}

static char *label_of(const Heapwire__TreeNode *node)
{
    if (node->kind == HEAPWIRE__TREE_NODE__KIND__KIND_FRAME) return NULL;
    if (node->kind == HEAPWIRE__TREE_NODE__KIND__KIND_TAG) return memory_format("tag %s", node->name);
    return format_allocator(node->allocator, node->name);
}

static uint64_t *errors_of(const Heapwire__Totals *t)
{
    if (!t->allocated_bytes_error && !t->freed_bytes_error) return NULL;
    const uint64_t errors[TREE_VALUE_COUNT] = {t->unfreed_bytes_error,   t->unfreed_count_error,
                                               t->allocated_bytes_error, t->allocation_count_error,
                                               t->freed_bytes_error,     t->free_count_error};
    return memcpy(memory_zeroed(1, sizeof errors), errors, sizeof errors);
}

static void keep_node(struct tree *tree, const Heapwire__TreeNode *node)
{
    const Heapwire__Totals *totals = query_totals(node->totals);
    tree->nodes = memory_reserve(tree->nodes, &tree->node_capacity, tree->node_count + 1, sizeof *tree->nodes);
    tree->nodes[tree->node_count] = (struct tree_node){
        .values = {totals->unfreed_bytes, totals->unfreed_count, totals->allocated_bytes, totals->allocation_count,
                   totals->freed_bytes, totals->free_count},
        .errors = errors_of(totals),
        .label = label_of(node),
        .parent = node->parent,
        .stack_frame = node->frame,
        .custom = strncmp(node->allocator, "custom:", 7) == 0,
        .truncated = node->truncated,
    };
}

static void close_node(struct tree *tree)
{
    uint32_t index = tree->path[--tree->path_length];
    if (tree->json) {
        emit_array_end(tree->json);
        emit_object_end(tree->json);
    } else {
        tree->nodes[index].end = (uint32_t)tree->node_count;
    }
}

int tree_add_page(struct tree *tree, const Heapwire__Response *page, struct heapwire_error *err)
{
    stack_frames_add(&tree->stack_frames, page);
    for (size_t i = 0; i < page->n_nodes; i++) {
        const Heapwire__TreeNode *node = page->nodes[i];
        bool is_root = node->kind == HEAPWIRE__TREE_NODE__KIND__KIND_ALLOCATOR;
        while (tree->path_length && (is_root || tree->path[tree->path_length - 1] != node->parent)) close_node(tree);
        if (!is_root && !tree->path_length)
            return error_set(err, HEAPWIRE_EPROTO, "the collector sent tree node %zu out of order", tree->node_count);

        if (tree->json)
            emit_node(tree, node);
        else
            keep_node(tree, node);
        tree->path = memory_reserve(tree->path, &tree->path_capacity, tree->path_length + 1, sizeof *tree->path);
        tree->path[tree->path_length++] = (uint32_t)tree->node_count++;
    }
    while (page->last && tree->path_length) close_node(tree);
    return 0;
}

void tree_release(struct tree *tree)
{
    for (size_t i = 0; tree->nodes && i < tree->node_count; i++) {
        free(tree->nodes[i].label);
        free(tree->nodes[i].errors);
    }
    free(tree->nodes);
    free(tree->path);
    stack_frames_release(&tree->stack_frames);
}
