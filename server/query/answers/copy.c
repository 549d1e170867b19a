/* The session file's own bytes. */
#include "server/query/answers/answers.h"

enum { PART_BYTES = 512 << 10 };

/* The file is locked only while a part is read, so that a slow reader does not keep it from being renamed. */
static int read_part(struct query *q, uint64_t offset, ProtobufCBinaryData *part, uint64_t *version)
{
    struct store *store = q->view->store;
    part->len = PART_BYTES;
    int rc = store_begin_reading(store, q->err);
    if (rc == 0) rc = store_select_number(store, STMT_DATA_VERSION, version, q->err, NO_VALUES);
    if (rc == 0) rc = store_read_file(store, offset, part->data, &part->len, q->err);
    store_rollback(store);
    return rc;
}

int answer_copy(struct answer *a, const Heapwire__Request *request)
{
    (void)request;
    struct query *q = a->q;
    ProtobufCBinaryData part;
    TRY(arena_new(&q->arena, part.data, PART_BYTES, q->err));
    for (uint64_t offset = 0, first_version = 0, version = 0;; offset += part.len) {
        TRY(query_progress(q, "copying the file", offset, q->view->session.file_bytes));
        TRY(read_part(q, offset, &part, &version));
        if (!offset) first_version = version;
        if (version != first_version)
            return error_set(q->err, HEAPWIRE_EFAILED, "the session was changed while it was being copied: ask again");
        if (!part.len) return 0;
        Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
        page.n_file_pieces = 1;
        page.file_pieces = &part;
        TRY(sink_send(q->sink, &page, q->err));
    }
}
