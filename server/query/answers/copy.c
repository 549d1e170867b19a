/* The session file's own bytes. */
#include "server/query/engine/answer.h"

enum { PIECE_BYTES = 512 << 10 };

/* The file is locked only while a piece is read, so that a slow reader does not keep it from being renamed. */
static int read_piece(struct query *q, uint64_t offset, ProtobufCBinaryData *piece, uint64_t *version)
{
    struct store *store = q->view->store;
    piece->len = PIECE_BYTES;
    int rc = store_begin_reading(store, q->err);
    if (rc == 0) rc = store_select_number(store, STMT_DATA_VERSION, version, q->err, NO_VALUES);
    if (rc == 0) rc = store_read_file(store, offset, piece->data, &piece->len, q->err);
    store_rollback(store);
    return rc;
}

int answer_copy(struct answer *a)
{
    struct query *q = a->q;
    ProtobufCBinaryData piece;
    TRY(arena_new(&q->arena, piece.data, PIECE_BYTES, q->err));
    for (uint64_t offset = 0, first_version = 0, version = 0;; offset += piece.len) {
        TRY(query_progress(q, "copying the file", offset, q->view->session.file_bytes));
        TRY(read_piece(q, offset, &piece, &version));
        if (!offset) first_version = version;
        if (version != first_version)
            return error_set(q->err, HEAPWIRE_EFAILED, "the session was changed while it was being copied: ask again");
        if (!piece.len) return 0;
        Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
        page.n_file_pieces = 1;
        page.file_pieces = &piece;
        TRY(q->sink->send(q->sink->context, &page, q->err));
    }
}
