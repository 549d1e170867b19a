/* names.h: a session's stacks as named frames. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_NAMES_H
#define HEAPWIRE_SERVER_QUERY_VIEW_NAMES_H

#include <stdbool.h>

#include "proto/base/array.h"

struct view;

struct stack_frame {
    const char *name; /* NULL where no symbol covers the address. stack_frame_name() then spells one. */
    const char *module, *file;
    uint64_t address;
    uint32_t line;
    /* Frames that are in the same function, and frames that read the same, share the index of the first of them. */
    uint32_t function, place;
    bool inlined;
};

struct stack_node {
    uint32_t parent, code;
};

struct names {
    ARRAY(struct stack_node) nodes; /* Node 0 is the stack of an event that has none. Parents come first. */
    ARRAY(uint32_t) code_starts;    /* A code's frames run from here to the next code's, innermost first. */
    ARRAY(struct stack_frame) frames;
    struct bytes texts;
};

/* Fills v->names. Every site's stack is then known to be a node. */
int view_need_names(struct view *v, struct heapwire_error *err);
void names_free(struct names *n); /* Accepts NULL. */

enum { STACK_FRAME_NAME_BYTES = 320 };
const char *stack_frame_name(const struct stack_frame *f, char scratch[STACK_FRAME_NAME_BYTES]);

/* Goes through the frames of a stack from the innermost outward. */
struct stack_walk {
    const struct names *names;
    uint32_t next_node, frame, end;
};

static inline struct stack_walk stack_walk_at(const struct names *n, uint32_t node)
{
    struct stack_node at = n->nodes.items[node];
    return (struct stack_walk){n, at.parent, n->code_starts.items[at.code], n->code_starts.items[at.code + 1]};
}

static inline bool stack_walk_next(struct stack_walk *w, uint32_t *frame)
{
    if (w->frame == w->end) {
        if (!w->next_node) return false;
        *w = stack_walk_at(w->names, w->next_node);
    }
    *frame = w->frame++;
    return true;
}

#endif
