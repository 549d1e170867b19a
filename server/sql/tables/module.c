#include "server/sql/tables/module.h"

#include "proto/base/numbers.h"
#include "server/sql/tables/bytes_error.h"
#include "server/sql/tables/table.h"

static const struct table *const tables[] = {&table_allocations, &table_frees, &table_stacks, &table_stack_frames,
                                             &table_verdicts};

struct virtual_table {
    sqlite3_vtab base;
    const struct table *table;
    struct source *source;
};

static const struct table *table_of(const sqlite3_vtab_cursor *cursor)
{
    return ((const struct virtual_table *)cursor->pVtab)->table;
}

static int report(sqlite3_vtab *base, int rc)
{
    if (rc >= 0) return SQLITE_OK;
    struct source *source = ((struct virtual_table *)base)->source;
    source->has_failed = true;
    sqlite3_free(base->zErrMsg);
    base->zErrMsg = sqlite3_mprintf("%s", source->q->err->message);
    return SQLITE_ERROR;
}

static int connect_table(sqlite3 *db, void *source, int argc, const char *const *argv, sqlite3_vtab **out, char **error)
{
    for (size_t i = 0; i < COUNT_OF(tables) && argc == 4; i++) {
        if (strcmp(argv[3], tables[i]->name) != 0) continue;
        int result = sqlite3_declare_vtab(db, tables[i]->declaration);
        if (result != SQLITE_OK) return result;
        struct virtual_table *t = malloc(sizeof *t);
        if (!t) return SQLITE_NOMEM;
        *t = (struct virtual_table){.table = tables[i], .source = source};
        *out = &t->base;
        return SQLITE_OK;
    }
    *error = sqlite3_mprintf("heapwire has no such table");
    return SQLITE_ERROR;
}

static int disconnect_table(sqlite3_vtab *base)
{
    free(base);
    return SQLITE_OK;
}

static enum column_role role_of(const struct table *table, int column)
{
    return column >= 0 && column < (int)COUNT_OF(table->roles) ? table->roles[column] : ROLE_NONE;
}

/* A plan has two letters for each condition that it uses, which EXPLAIN QUERY PLAN shows: the role's and the test's. */
static const char ROLE_LETTERS[] = {
    [ROLE_ID] = 'i',         [ROLE_TIME] = 't',  [ROLE_ALLOCATOR] = 'a', [ROLE_UNFREED_BYTES] = 'u',
    [ROLE_FREED_TIME] = 'f', [ROLE_DEPTH] = 'd', [ROLE_SNAPSHOT] = 's'};

/* 0 for a condition that is of no use. */
static char test_letter(sqlite3_index_info *info, int index, enum column_role role)
{
    int op = info->aConstraint[index].op;
    if (role == ROLE_NONE || !info->aConstraint[index].usable) return 0;
    if (role == ROLE_FREED_TIME) return op == SQLITE_INDEX_CONSTRAINT_ISNULL ? '0' : 0;
    if (role == ROLE_ALLOCATOR)
        return op == SQLITE_INDEX_CONSTRAINT_EQ && !sqlite3_stricmp(sqlite3_vtab_collation(info, index), "BINARY") ? '='
                                                                                                                   : 0;
    switch (op) {
    case SQLITE_INDEX_CONSTRAINT_EQ: return '=';
    case SQLITE_INDEX_CONSTRAINT_GT: return '>';
    case SQLITE_INDEX_CONSTRAINT_GE: return '[';
    case SQLITE_INDEX_CONSTRAINT_LT: return '<';
    case SQLITE_INDEX_CONSTRAINT_LE: return ']';
    default: return 0;
    }
}

static bool gives_order(const struct table *table, const sqlite3_index_info *info, bool has_id)
{
    for (int i = 0; i < info->nOrderBy; i++) {
        enum column_role role = role_of(table, info->aOrderBy[i].iColumn);
        bool fits =
            role == ROLE_ID ? table->is_by_id : role == ROLE_TIME && table->is_by_time && (table->is_by_id || !has_id);
        if (!fits || info->aOrderBy[i].desc != info->aOrderBy[0].desc) return false;
    }
    return info->nOrderBy > 0;
}

static int plan(sqlite3_vtab *base, sqlite3_index_info *info)
{
    const struct table *table = ((struct virtual_table *)base)->table;
    char *letters = info->idxStr = sqlite3_malloc(2 * info->nConstraint + 1);
    if (!letters) return SQLITE_NOMEM;
    info->needToFreeIdxStr = 1;
    double row_count = table->row_count;
    bool has_id = false;
    for (int i = 0, used = 0; i < info->nConstraint; i++) {
        enum column_role role = role_of(table, info->aConstraint[i].iColumn);
        char test = test_letter(info, i, role);
        if (!test) continue;
        *letters++ = ROLE_LETTERS[role];
        *letters++ = test;
        info->aConstraintUsage[i].argvIndex = ++used;
        has_id |= role == ROLE_ID;
        if (role != ROLE_ID && role != ROLE_TIME)
            row_count /= 2;
        else
            row_count = test == '=' ? 0 : row_count / 16;
    }
    *letters = '\0';
    info->estimatedCost = row_count + table->rows_per_id;
    info->estimatedRows = (sqlite3_int64)info->estimatedCost;
    info->orderByConsumed = gives_order(table, info, has_id);
    info->idxNum = info->orderByConsumed && info->aOrderBy[0].desc;
    return SQLITE_OK;
}

static void narrow_to_nothing(struct bounds *b)
{
    *b = (struct bounds){1, 0};
}

/* Narrows the bounds of a column that is never negative. It leaves a comparison with text to SQLite. */
static void narrow(struct bounds *b, char test, sqlite3_value *value)
{
    int type = sqlite3_value_type(value);
    if (type == SQLITE_NULL) narrow_to_nothing(b);
    if (type != SQLITE_INTEGER && type != SQLITE_FLOAT) return;
    bool is_lower = test != '<' && test != ']', is_upper = test != '>' && test != '[';
    if (sqlite3_value_double(value) < 0) {
        if (is_upper) narrow_to_nothing(b);
        return;
    }
    uint64_t whole = (uint64_t)sqlite3_value_int64(value);
    bool is_whole = type == SQLITE_INTEGER || (double)whole == sqlite3_value_double(value);
    if (is_lower) b->min = max_u64(b->min, whole + (test == '>' || !is_whole));
    if (test == '<' && is_whole && !whole)
        narrow_to_nothing(b);
    else if (is_upper)
        b->max = min_u64(b->max, whole - (test == '<' && is_whole));
}

static int advance(sqlite3_vtab_cursor *cursor)
{
    return report(cursor->pVtab, table_of(cursor)->next((struct table_cursor *)cursor));
}

static int filter(sqlite3_vtab_cursor *cursor, int descending, const char *letters, int argc, sqlite3_value **argv)
{
    struct conditions c = {.id = {0, INT64_MAX},
                           .time_ns = {0, INT64_MAX},
                           .depth = {0, INT64_MAX},
                           .snapshot = {0, INT64_MAX},
                           .descending = descending};
    struct bounds unfreed_bytes = {0, INT64_MAX};
    for (int i = 0; i < argc; i++, letters += 2) {
        switch (letters[0]) {
        case 'i':
            c.has_id = true;
            narrow(&c.id, letters[1], argv[i]);
            break;
        case 't': narrow(&c.time_ns, letters[1], argv[i]); break;
        case 'd': narrow(&c.depth, letters[1], argv[i]); break;
        case 's': narrow(&c.snapshot, letters[1], argv[i]); break;
        case 'u': narrow(&unfreed_bytes, letters[1], argv[i]); break;
        case 'f': c.unfreed_only = true; break;
        default:
            if (sqlite3_value_type(argv[i]) == SQLITE_TEXT) c.allocator = (const char *)sqlite3_value_text(argv[i]);
        }
    }
    c.unfreed_only |= unfreed_bytes.min > 0;
    struct table_cursor *own = (struct table_cursor *)cursor;
    own->at_end = c.id.min > c.id.max || c.time_ns.min > c.time_ns.max;
    if (own->at_end) return SQLITE_OK;
    int rc = table_of(cursor)->start(own, &c);
    return rc < 0 ? report(cursor->pVtab, rc) : advance(cursor);
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out)
{
    const struct virtual_table *t = (struct virtual_table *)base;
    int rc = t->source->refresh && !t->source->cursor_count ? t->source->refresh(t->source) : 0;
    if (rc < 0) return report(base, rc);
    struct table_cursor *c = sqlite3_malloc64(t->table->cursor_bytes);
    if (!c) return SQLITE_NOMEM;
    memset(c, 0, t->table->cursor_bytes);
    c->source = t->source;
    c->source->cursor_count++;
    *out = &c->base;
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *cursor)
{
    struct table_cursor *c = (struct table_cursor *)cursor;
    if (table_of(cursor)->close) table_of(cursor)->close(c);
    c->source->cursor_count--;
    sqlite3_free(c);
    return SQLITE_OK;
}

static int is_at_end(sqlite3_vtab_cursor *cursor)
{
    return ((struct table_cursor *)cursor)->at_end;
}

static int give_column(sqlite3_vtab_cursor *cursor, sqlite3_context *out, int column)
{
    return report(cursor->pVtab, table_of(cursor)->column((struct table_cursor *)cursor, column, out));
}

static int give_row_id(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out)
{
    *out = (sqlite3_int64)((struct table_cursor *)cursor)->row_id;
    return SQLITE_OK;
}

int module_add_tables(sqlite3 *db, const char *schema, struct source *source, void (*release)(void *source))
{
    static const sqlite3_module module = {
        .xCreate = connect_table,
        .xConnect = connect_table,
        .xBestIndex = plan,
        .xDisconnect = disconnect_table,
        .xDestroy = disconnect_table,
        .xOpen = open_cursor,
        .xClose = close_cursor,
        .xFilter = filter,
        .xNext = advance,
        .xEof = is_at_end,
        .xColumn = give_column,
        .xRowid = give_row_id,
    };
    int result = sqlite3_create_module_v2(db, "heapwire", &module, source, release);
    if (result == SQLITE_OK) result = bytes_error_register(db, source);
    for (size_t i = 0; i < COUNT_OF(tables) && result == SQLITE_OK; i++) {
        char text[128];
        sqlite3_snprintf(sizeof text, text, "CREATE VIRTUAL TABLE IF NOT EXISTS %s.%s USING heapwire(%s)", schema,
                         tables[i]->name, tables[i]->name);
        result = sqlite3_exec(db, text, NULL, NULL, NULL);
    }
    return result;
}
