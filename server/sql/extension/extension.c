/* The loadable extension: the virtual tables for the session file that the connection has open. */
#include "server/sql/extension/extension.h"
#include "server/sql/tables/module.h"

SQLITE_EXTENSION_INIT1

struct extension {
    struct source source; /* First, so that refresh() can find the rest. */
    struct query query;
    struct heapwire_error err;
    struct store *store;
    uint64_t data_version;
};

static void forget_view(struct extension *e)
{
    source_clear(&e->source);
    view_close(e->query.view);
    query_free(&e->query);
    e->query = (struct query){.err = &e->err};
}

static int read_view(struct extension *e)
{
    TRY(store_select_number(e->store, STMT_DATA_VERSION, &e->data_version, &e->err, NO_VALUES));
    TRY(view_of_store(e->store, NULL, &e->query.view, &e->err));
    return query_select(&e->query, NULL);
}

/* Each statement sees a live file as of its last commit. What the view's directories point to only grows. */
static int refresh(struct source *source)
{
    struct extension *e = (struct extension *)source;
    uint64_t version;
    TRY(store_select_number(e->store, STMT_DATA_VERSION, &version, &e->err, NO_VALUES));
    if (e->query.view && !source->has_failed && version == e->data_version) return 0;
    forget_view(e);
    int rc = store_begin_reading(e->store, &e->err);
    if (rc == 0) rc = read_view(e);
    store_rollback(e->store);
    return rc;
}

static void release(void *source)
{
    struct extension *e = source;
    forget_view(e);
    store_release(e->store);
    free(e);
}

/* SQLite makes this name from that of the file, heapwire_sql.so. */
__attribute__((visibility("default"))) int sqlite3_heapwiresql_init(sqlite3 *db, char **error,
                                                                    const sqlite3_api_routines *api)
{
    enum { OLDEST_SQLITE = 3031000 };
    SQLITE_EXTENSION_INIT2(api)
    const char *path = sqlite3_libversion_number() < OLDEST_SQLITE ? NULL : sqlite3_db_filename(db, "main");
    if (!path || !*path) {
        *error = sqlite3_mprintf("heapwire_sql needs SQLite 3.31 or later, with a session file as its main database");
        return SQLITE_ERROR;
    }
    struct extension *e = calloc(1, sizeof *e);
    if (!e) return SQLITE_NOMEM;
    e->source = (struct source){.q = &e->query, .refresh = refresh};
    e->query.err = &e->err;
    if (store_open(path, STORE_READ, &e->store, &e->err) < 0) {
        *error = sqlite3_mprintf("%s", e->err.message);
        free(e);
        return SQLITE_ERROR;
    }
    store_rollback(e->store); /* Each statement takes a moment of its own. */
    int result = module_add_tables(db, "temp", &e->source, release);
    if (result == SQLITE_OK) return result;
    *error = sqlite3_mprintf("%s", sqlite3_errmsg(db));
    return result;
}
