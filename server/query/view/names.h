/* names.h: a session's stacks as named frames. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_NAMES_H
#define HEAPWIRE_SERVER_QUERY_VIEW_NAMES_H

#include <stdbool.h>

#include "proto/base/arena.h"
#include "proto/base/array.h"

struct view;

struct stack_frame {
    const char *name; /* NULL where no symbol covers the address. stack_frame_name() then spells one. */
    const char *module, *file;
    uint64_t address;
    uint32_t line;
    /* Frames that are in the same function, and frames that read the same, share the index of the first of them. A
     * function without a name has a frame of its own for that, at its first address, if that is known. */
    uint32_t function, place;
    bool inlined;
    bool is_runtime; /* Of a frame that stands for a module: see runtime_modules.h. */
};

struct stack_node {
    uint32_t parent, code;
};

struct names {
    ARRAY(struct stack_node) nodes;   /* Node 0 is the stack of an event that has none. Parents come first. */
    ARRAY(uint32_t) code_starts;      /* A code's frames run from here to the next code's, innermost first. */
    ARRAY(uint32_t) code_modules;     /* Per code, the frame that stands for its module. 0 where a stack is cut. */
    ARRAY(struct stack_frame) frames; /* Those of the codes come first. */
    struct bytes texts;
    struct arena arena; /* Has the names of the modules. */
};

/* Fills v->names. Every site's stack is then known to be a node. */
int view_need_names(struct view *v, struct heapwire_error *err);

/* Has another thread load them meanwhile, for a caller that will need them after some other work. */
int view_expect_names(struct view *v, struct heapwire_error *err);

void view_drop_names(struct view *v); /* Waits for that thread. */
void names_free(struct names *n);     /* Accepts NULL. */

enum { STACK_FRAME_NAME_BYTES = 320 };
const char *stack_frame_name(const struct stack_frame *f, char scratch[STACK_FRAME_NAME_BYTES]);

/* The frame to show for the whole function that a frame is in. */
static inline uint32_t names_function_frame(const struct names *n, uint32_t frame)
{
    return n->frames.items[frame].name ? frame : n->frames.items[frame].function;
}

struct frame_list {
    ARRAY_FIELDS(uint32_t);
};

/* Sets *out to the modules that a stack passes through, innermost first, as frames that have the module as their name.
 * The runtime's are left out, and neighbours are merged. A stack that has no other module gets its innermost one, so
 * the list is never empty. */
int names_list_modules(const struct names *n, uint32_t node, struct frame_list *out, struct heapwire_error *err);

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
