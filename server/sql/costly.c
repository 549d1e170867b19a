#include "server/sql/costly.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/base/text.h"

static uint64_t length_of(sqlite3_value *value)
{
    int type = sqlite3_value_type(value);
    return type == SQLITE_TEXT || type == SQLITE_BLOB ? (uint64_t)sqlite3_value_bytes(value) : 1;
}

/* It may compare each byte of one argument with each of the other. */
static uint64_t price_of_search(int argc, sqlite3_value **argv)
{
    enum { PAIRS_PER_STEP = 16 };
    (void)argc;
    return length_of(argv[0]) * length_of(argv[1]) / PAIRS_PER_STEP;
}

/* "%.Nc" loops N times, even once its result is too long. */
static uint64_t price_of_format(int argc, sqlite3_value **argv)
{
    uint64_t price = 0, largest = 0;
    for (int i = 1; i < argc; i++) {
        uint32_t low_bits = (uint32_t)sqlite3_value_int(argv[i]);
        largest = max_u64(largest, min_u64(low_bits, (uint32_t)-low_bits));
    }
    const char *at = argc ? (const char *)sqlite3_value_text(argv[0]) : NULL;
    while (at && (at = strchr(at, '%'))) {
        at += 1 + strspn(at + 1, "-+ #!,*0123456789l");
        if (*at != '.' || at[1 + strspn(at + 1, "*0123456789l")] != 'c') continue;
        price += at[1] == '*' ? largest : min_u64(strtoull(at + 1, NULL, 10), UINT32_MAX);
    }
    return price;
}

static const struct {
    const char *name;
    int argument_count; /* -1 for any. */
    uint64_t (*price)(int argc, sqlite3_value **argv);
} guarded[COSTLY_FUNCTIONS] = {
    {"instr", 2, price_of_search},   {"replace", 3, price_of_search}, {"trim", 2, price_of_search},
    {"ltrim", 2, price_of_search},   {"rtrim", 2, price_of_search},   {"glob", 2, price_of_search},
    {"like", 2, price_of_search},    {"like", 3, price_of_search},    {"printf", -1, price_of_format},
    {"format", -1, price_of_format},
};

static int prepare_call(sqlite3 *db, const char *name, int argc, sqlite3_stmt **out)
{
    char text[32 + 2 * COSTLY_MAX_ARGUMENTS], *end = text_append(text_append(text_append(text, "SELECT "), name), "(");
    for (int i = 0; i < argc; i++) end = text_append(end, i ? ",?" : "?");
    text_append(end, ")");
    return sqlite3_prepare_v2(db, text, -1, out, NULL);
}

static void call_guarded(sqlite3_context *out, int argc, sqlite3_value **argv)
{
    enum { FREE_STEPS = 4096 }; /* Calls on ordinary names end far sooner than their worst case. */
    struct costly_function *f = sqlite3_user_data(out);
    struct costly *c = f->owner;
    uint64_t price = guarded[f - c->functions].price(argc, argv);
    if (price > FREE_STEPS && c->spend(c->context, price)) {
        sqlite3_result_error_code(out, SQLITE_INTERRUPT);
        return;
    }
    sqlite3_stmt **call = &f->calls[argc];
    int result = *call ? SQLITE_OK : prepare_call(c->original, guarded[f - c->functions].name, argc, call);
    for (int i = 0; i < argc && result == SQLITE_OK; i++) result = sqlite3_bind_value(*call, i + 1, argv[i]);
    if (result == SQLITE_OK) result = sqlite3_step(*call);
    if (result == SQLITE_ROW) {
        sqlite3_result_value(out, sqlite3_column_value(*call, 0));
    } else {
        sqlite3_result_error(out, sqlite3_errmsg(c->original), -1);
        sqlite3_result_error_code(out, result);
    }
    sqlite3_reset(*call);
}

int costly_guard(struct costly *c, sqlite3 *db)
{
    sqlite3_limit(db, SQLITE_LIMIT_FUNCTION_ARG, COSTLY_MAX_ARGUMENTS);
    int result = sqlite3_open_v2(":memory:", &c->original, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL);
    if (result == SQLITE_OK)
        sqlite3_limit(c->original, SQLITE_LIMIT_LENGTH, sqlite3_limit(db, SQLITE_LIMIT_LENGTH, -1));
    for (size_t i = 0; i < COSTLY_FUNCTIONS && result == SQLITE_OK; i++) {
        c->functions[i].owner = c;
        result = sqlite3_create_function(db, guarded[i].name, guarded[i].argument_count,
                                         SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS, &c->functions[i],
                                         call_guarded, NULL, NULL);
    }
    return result;
}

void costly_close(struct costly *c)
{
    for (size_t i = 0; i < COSTLY_FUNCTIONS; i++)
        for (size_t count = 0; count <= COSTLY_MAX_ARGUMENTS; count++) sqlite3_finalize(c->functions[i].calls[count]);
    sqlite3_close(c->original);
}
