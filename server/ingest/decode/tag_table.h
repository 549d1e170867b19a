/* tag_table.h: turns the tags that an agent defines into rows of the table `tags`, which has one for each path, however
 * the title came to it. A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_DECODE_TAG_TABLE_H
#define HEAPWIRE_SERVER_INGEST_DECODE_TAG_TABLE_H

#include "heapwire.pb-c.h"
#include "proto/base/intern.h"
#include "server/store/store.h"

struct sent_tag {
    uint32_t id; /* In the table, or 0 if its path is empty. */
    uint32_t push_count;
};

struct tag_table {
    ARRAY(struct sent_tag) sent; /* By the agent's number less 1. */
    struct intern ids;           /* Of a parent's id followed by a name. */
    struct bytes key;
};

int tag_table_add(struct tag_table *t, const Heapwire__TagName *tag, struct store *store, struct heapwire_error *err);

/* Reads the table `tags` back into an empty one. `sent` is left to the caller. */
int tag_table_restore_paths(struct tag_table *t, struct store *store, struct heapwire_error *err);

uint64_t tag_table_memory_bytes(const struct tag_table *t);
void tag_table_free(struct tag_table *t);

#endif
