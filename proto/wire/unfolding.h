/* unfolding.h: gives the nodes of a tree their keys, and decides which of them have their children sent. */
#ifndef HEAPWIRE_PROTO_WIRE_UNFOLDING_H
#define HEAPWIRE_PROTO_WIRE_UNFOLDING_H

#include <stdbool.h>

#include "heapwire.pb-c.h"
#include "proto/base/map.h"

struct unfolding {
    const Heapwire__Unfolding *asked; /* NULL: every node is unfolded, and none has a key. */
    struct map wishes, used_keys;
};

/* What a node passes on to its children. */
struct unfolded {
    uint64_t key;
    uint64_t least_weight; /* In a subtree: that of the lightest node to unfold. */
    bool is_open, is_in_subtree, is_on_first_path;
};

struct unfolding_node {
    uint64_t identity; /* Tells it from its siblings, by what it reads as. */
    uint64_t weight;
    bool is_first, is_only; /* Among its siblings. */
};

/* Borrows `asked`. Release it with unfolding_free(), also after a failure. */
int unfolding_init(struct unfolding *u, const Heapwire__Unfolding *asked, struct heapwire_error *err);
void unfolding_free(struct unfolding *u);

uint64_t unfolding_text_identity(const char *text);
uint64_t unfolding_frame_identity(const char *name, const char *module, uint32_t line); /* Line 0: any. */

/* parent is NULL for a root. */
int unfolding_visit(struct unfolding *u, const struct unfolded *parent, struct unfolding_node node,
                    struct unfolded *out, struct heapwire_error *err);

#endif
