#include "server/ingest/state/ending.h"

#include "proto/base/numbers.h"
#include "server/store/checksum.h"
#include "server/store/lists.h"

enum { CHUNK_LIST, CHUNK_ID, CHUNK_NUMBERS = 6 };

/* Gives the first chunk after *old_id the new id, and moves *old_id to it. That is 0 if there is none. */
static int renumber_next(struct store *s, uint64_t *old_id, uint64_t new_id, struct heapwire_error *err)
{
    struct value row[CHUNK_NUMBERS] = {0};
    struct cursor c = store_query(s, STMT_SELECT_NEXT_CHUNK, err, VALUES(value_number(*old_id)));
    if (cursor_next(&c)) {
        c.rc = checksum_check_row(&c, CHUNK_NUMBERS, false);
        for (int i = 0; i < CHUNK_NUMBERS; i++) row[i] = value_number(cursor_number(&c, i));
    }
    TRY(cursor_close(&c));
    if (!(*old_id = row[CHUNK_ID].number)) return 0;
    row[CHUNK_ID] = value_number(new_id);
    TRY(store_run(s, STMT_RENUMBER_CHUNK_DATA, err, VALUES(value_number(*old_id), row[CHUNK_ID])));
    return store_run(s, STMT_RENUMBER_CHUNK, err,
                     VALUES(row[CHUNK_LIST], value_number(*old_id), row[CHUNK_ID],
                            value_number(checksum_of_values(row, COUNT_OF(row)))));
}

/* Their chunks are the last, unless `heapwire symbolize` has added some. Those move up, so as to leave no hole. */
static int remove_survivors(struct store *s, struct heapwire_error *err)
{
    struct value list = value_number(LIST_SURVIVORS);
    uint64_t first_id;
    TRY(store_select_number(s, STMT_FIRST_CHUNK_OF_LIST, &first_id, err, VALUES(list)));
    TRY(store_run(s, STMT_DELETE_DATA_OF_LIST, err, VALUES(list)));
    TRY(store_run(s, STMT_DELETE_CHUNKS_OF_LIST, err, VALUES(list)));
    for (uint64_t old_id = first_id, new_id = first_id; old_id; new_id++) TRY(renumber_next(s, &old_id, new_id, err));
    return 0;
}

int ending_undo(struct store *s, struct heapwire_error *err)
{
    static const enum statement steps[] = {STMT_DELETE_FINAL_GAP,      STMT_UNDO_END,
                                           STMT_DELETE_UNFREED_STACKS, STMT_DELETE_UNFREED_STACK_ERRORS,
                                           STMT_DELETE_NAMED_FRAMES,   STMT_COUNT_REOPENING};
    for (size_t i = 0; i < COUNT_OF(steps); i++) TRY(store_run(s, steps[i], err, NO_VALUES));
    TRY(store_run(s, STMT_SET_CHILDREN, err, VALUES(value_number(0), value_number(0), value_number(0))));
    return remove_survivors(s, err);
}
