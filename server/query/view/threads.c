#include "server/query/view/threads.h"

#include "server/query/view/view.h"

int view_need_threads(struct view *v, struct heapwire_error *err)
{
    if (v->threads.is_read) return 0;
    v->threads.count = 0;
    map_free(&v->threads.by_id);
    struct cursor c = store_query(v->store, STMT_SELECT_THREADS, err, NO_VALUES);
    while (cursor_next(&c)) {
        Heapwire__Thread thread = HEAPWIRE__THREAD__INIT;
        thread.id = (uint32_t)cursor_number(&c, 0);
        thread.os_id = cursor_number(&c, 1);
        thread.name = cursor_text(&c, 2, &v->arena);
        if (c.rc == 0) c.rc = array_push(&v->threads, err, thread);
        if (c.rc == 0) c.rc = map_put(&v->threads.by_id, thread.id, v->threads.count, err);
    }
    TRY(cursor_close(&c));
    v->threads.is_read = true;
    return 0;
}

char *view_thread_name(const struct view *v, uint32_t thread)
{
    uint64_t number = map_get(&v->threads.by_id, thread);
    return number ? v->threads.items[number - 1].name : "";
}
