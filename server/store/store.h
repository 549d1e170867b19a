/* store.h: one session file, and the statements of schema/ to run on it.
 *
 * Threads: calls wait on disk, so none belongs on the loop. Any thread may use a store. A capture shares its store with
 * the queries on it, which therefore see what it has not committed yet. */
#ifndef HEAPWIRE_SERVER_STORE_STORE_H
#define HEAPWIRE_SERVER_STORE_STORE_H

#include <stdbool.h>

#include "proto/base/arena.h"
#include "proto/base/array.h"
#include "schema_sql.h"

struct store;

enum store_mode {
    STORE_READ,
    STORE_WRITE,   /* A commit waits until the disk has it. */
    STORE_RECORD,  /* Gives the file a log. A commit goes to the disk in the background, within a second or so. */
    STORE_SCRATCH, /* Nothing goes to the disk before store_sync(), and until then a power cut may ruin the file. */
    STORE_CREATE,  /* As STORE_SCRATCH. Makes the file and its tables, in a transaction that it leaves open. */
};

/* Refuses a file that is foreign, cut short or too new, and leaves it untouched. The caller releases *out. */
int store_open(const char *path, enum store_mode mode, struct store **out, struct heapwire_error *err);
struct store *store_retain(struct store *s);
void store_release(struct store *s); /* Accepts NULL. */

/* Removes what SQLite keeps beside the file at `path`, which nobody may have open. */
void store_remove_side_files(const char *path);

const char *store_path(const struct store *s);
int store_size(struct store *s, uint64_t *size_bytes, struct heapwire_error *err);

/* Once a write has failed, SQLite may have dropped the transaction. So all later writes fail too, until
 * store_rollback(), and nothing is ever committed in part. */
int store_begin(struct store *s, struct heapwire_error *err);
int store_commit(struct store *s, bool begin_again, struct heapwire_error *err);
void store_rollback(struct store *s);

/* Waits until the disk has all that has been committed. Other threads can use a recording store meanwhile. */
int store_sync(struct store *s, struct heapwire_error *err);

/* How many commits a recording store has made, and how many of those the disk is known to have. It does not wait. */
struct commit_counts {
    uint64_t made, synced;
};
struct commit_counts store_count_commits(struct store *s);

/* Turns STORE_RECORD into STORE_WRITE, as store_seal() needs. An open transaction is committed and begun again. */
int store_stop_recording(struct store *s, struct heapwire_error *err);

/* Until store_rollback(), the store shows the file as it is now, whatever other connections commit. A store
 * that was opened to read a file with a log has begun already, and keeps that moment. */
int store_begin_reading(struct store *s, struct heapwire_error *err);

/* How many transactions have been dropped, on request or by SQLite after a failure. */
unsigned store_rollback_count(const struct store *s);

/* A reader that shares a writer's store holds it, and the writer keeps what that reader may yet ask for. It calls
 * store_age_holds() when no older hold is left, and can then tell when all the holds of that time have been dropped. */
unsigned store_hold(struct store *s);
void store_drop_hold(struct store *s, unsigned hold);
void store_age_holds(struct store *s);
bool store_has_older_holds(const struct store *s);

/* About how much all statements so far have written. */
uint64_t store_written_bytes(const struct store *s);

/* The part of store_size() that nothing uses. */
int store_free_bytes(struct store *s, uint64_t *size_bytes, struct heapwire_error *err);

/* Prepares a file that was just made here for store_shrink(). No transaction may be open. */
int store_make_shrinkable(struct store *s, struct heapwire_error *err);

/* Gives unused pages back, until the file is down to about that size. */
int store_shrink(struct store *s, uint64_t size_bytes, struct heapwire_error *err);

/* From here on, a recording store waits for the disk whenever a commit leaves more than this in its log. */
int store_limit_log(struct store *s, uint64_t size_bytes, struct heapwire_error *err);

/* Keeps other threads out between several calls. It nests. */
void store_lock(struct store *s);
void store_unlock(struct store *s);

/* Folds the log into the file. If another process has it open, SQLite does that when the last one closes it. */
void store_seal(struct store *s);

/* Whether SQLite's log lies beside the file, which is then not whole without it. */
bool store_has_log(const struct store *s);

/* Reads up to *size_bytes of the file itself, and sets that to how many there were. */
int store_read_file(struct store *s, uint64_t offset, void *out, size_t *size_bytes, struct heapwire_error *err);

/* Writes all that the store shows to a new file, and does not sync it. A failure from `progress`, which counts pages,
 * ends it. */
typedef int store_progress_fn(void *context, uint64_t done, uint64_t total, struct heapwire_error *err);
int store_back_up(struct store *s, const char *path, store_progress_fn *progress, void *context,
                  struct heapwire_error *err);

/* Whether a failure was only that another process had the file locked for too long. */
bool store_was_busy(const struct heapwire_error *err);

/* Says that the file's contents make no sense. Yields the failure. */
#define store_damaged(s, err, what) error_set((err), HEAPWIRE_EFAILED, "%s is damaged: %s", store_path(s), (what))

/* A parameter of a statement. It is borrowed until the statement is done. */
struct value {
    enum { VALUE_NULL, VALUE_NUMBER, VALUE_TEXT, VALUE_BLOB } type;
    uint64_t number; /* Or the size of data. */
    const void *data;
};

static inline struct value value_number(uint64_t number)
{
    return (struct value){.type = VALUE_NUMBER, .number = number};
}

static inline struct value value_number_if(bool known, uint64_t number)
{
    return (struct value){.type = known ? VALUE_NUMBER : VALUE_NULL, .number = number};
}

/* Valid UTF-8, or NULL. */
static inline struct value value_text(const char *text)
{
    return (struct value){.type = text ? VALUE_TEXT : VALUE_NULL, .number = text ? strlen(text) : 0, .data = text};
}

static inline struct value value_blob(const void *data, size_t size_bytes)
{
    return (struct value){.type = VALUE_BLOB, .number = size_bytes, .data = data ? data : ""};
}

/* The two last arguments of the calls below. */
#define VALUES(...)                                                                                                    \
    (const struct value[]){__VA_ARGS__}, sizeof((const struct value[]){__VA_ARGS__}) / sizeof(struct value)
#define NO_VALUES NULL, 0

int store_run(struct store *s, enum statement statement, struct heapwire_error *err, const struct value *values,
              size_t value_count);

/* The first column of the first row, or 0 if there is none. */
int store_select_number(struct store *s, enum statement statement, uint64_t *out, struct heapwire_error *err,
                        const struct value *values, size_t value_count);

/* Replaces the contents of out with the blob that the statement selects for key. */
int store_read_blob(struct store *s, enum statement statement, uint64_t key, struct bytes *out,
                    struct heapwire_error *err);

/* Inserts rows into a table of another store, which has the same columns: those of the statement, or with STMT_COUNT
 * all of the table. */
int store_copy_rows(struct store *from, enum statement statement, struct store *to, const char *table,
                    struct heapwire_error *err, const struct value *values, size_t value_count);

/* The rows of a statement. Other threads wait for the store until it is closed:
 *
 *     struct cursor c = store_query(s, STMT_SELECT_GAPS, err, NO_VALUES);
 *     while (cursor_next(&c)) c.rc = use(cursor_number(&c, 0));
 *     return cursor_close(&c);
 */
struct cursor {
    struct store *store;
    struct sqlite3_stmt *statement;
    struct heapwire_error *err;
    int rc; /* A failure here ends the loop, and cursor_close() returns it. */
    uint64_t read_bytes;
    bool lacks_memory; /* A value was given as empty for that reason. It outranks whatever was concluded from it. */
};

struct cursor store_query(struct store *s, enum statement statement, struct heapwire_error *err,
                          const struct value *values, size_t value_count);
/* For a long table of a store that may be recording: it lets other threads have their turn between pages of rows. The
 * statement gives up to ?2 rows from the key ?1 on, with that key first. `value` is its ?3. */
typedef int store_row_fn(void *context, struct cursor *c);
int store_visit_rows(struct store *s, enum statement statement, uint64_t first_key, uint64_t most_count,
                     struct value value, store_row_fn *visit, void *context, struct heapwire_error *err);

/* For a statement that schema/ makes at run time. One such cursor may be open at a time. */
struct cursor store_query_text(struct store *s, const char *sql, struct heapwire_error *err);

bool cursor_next(struct cursor *c);
int cursor_close(struct cursor *c);

bool cursor_is_null(struct cursor *c, int column);
uint64_t cursor_number(struct cursor *c, int column);
const void *cursor_blob(struct cursor *c, int column, size_t *size_bytes); /* Valid until the next row. */
struct sqlite3_value *cursor_value(struct cursor *c, int column);          /* Likewise. */

/* A copy in valid UTF-8, whatever the file holds, and "" for NULL. If memory runs out it sets c->rc and gives "", as
 * cursor_blob() gives no bytes. */
char *cursor_text(struct cursor *c, int column, struct arena *arena);

#endif
