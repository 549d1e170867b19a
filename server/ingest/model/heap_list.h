/* heap_list.h: the live heap blocks as a list in place of the table, so that a title's last snapshot needs no copy.
 * While the list has them, the table is empty. A zeroed one has none. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_HEAP_LIST_H
#define HEAPWIRE_SERVER_INGEST_MODEL_HEAP_LIST_H

#include "server/ingest/model/heap_table.h"

struct heap_list {
    struct heap_block *blocks; /* Their order is the borrower's to change. */
    size_t count;
};

/* Moves the table's blocks to the list, unless that has them already. After a failure, both are as they were. */
int heap_list_take(struct heap_list *list, struct heap_table *t, struct heapwire_error *err);

/* Puts them back. `blocks` stays readable until the next heap_list_take(), also after a failure. */
int heap_list_give_back(struct heap_list *list, struct heap_table *t, struct heapwire_error *err);

void heap_list_visit(const struct heap_list *list, live_block_fn *visit, void *context);

/* Gives its memory back on the way, and leaves it empty. */
void heap_list_drain(struct heap_list *list, live_block_fn *visit, void *context);

void heap_list_free(struct heap_list *list);

#endif
