#include "server/ingest/model/heap_list.h"

static void add(void *heap_list, struct live_block b)
{
    struct heap_list *list = heap_list;
    list->blocks[list->count++] = heap_block_make(b.address, b.left_bytes, b.id, b.site);
}

int heap_list_take(struct heap_list *list, struct heap_table *t, struct heapwire_error *err)
{
    size_t count = list->count + heap_table_count(t);
    if (count == list->count) return 0;
    struct heap_block *blocks = realloc(list->blocks, count * sizeof *blocks);
    if (!blocks) return error_no_memory(err);
    list->blocks = blocks;
    struct heap_table empty;
    TRY(heap_table_init(&empty, err));
    heap_table_drain(t, add, list);
    heap_table_free(t);
    *t = empty;
    return 0;
}

int heap_list_give_back(struct heap_list *list, struct heap_table *t, struct heapwire_error *err)
{
    for (; list->count; list->count--) {
        struct live_block b = heap_block_as_live(&list->blocks[list->count - 1]);
        TRY(heap_make_room(t, err));
        TRY(heap_put(t, heap_find(t, heap_hash(b.address), b.address), b, err));
    }
    return 0;
}

void heap_list_visit(const struct heap_list *list, live_block_fn *visit, void *context)
{
    for (size_t i = 0; i < list->count; i++) visit(context, heap_block_as_live(&list->blocks[i]));
}

void heap_list_drain(struct heap_list *list, live_block_fn *visit, void *context)
{
    enum { STEP_BLOCKS = 1 << 17 };
    while (list->count) {
        visit(context, heap_block_as_live(&list->blocks[--list->count]));
        if (!list->count || list->count % STEP_BLOCKS) continue;
        struct heap_block *fewer = realloc(list->blocks, list->count * sizeof *fewer);
        if (fewer) list->blocks = fewer;
    }
    heap_list_free(list);
}

void heap_list_free(struct heap_list *list)
{
    free(list->blocks);
    *list = (struct heap_list){0};
}
