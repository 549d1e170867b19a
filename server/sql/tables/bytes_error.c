#include "server/sql/tables/bytes_error.h"

#include "proto/base/numbers.h"
#include "proto/estimate/estimate.h"

struct sum {
    uint64_t variance;
    bool has_sample;
};

static void add_row(sqlite3_context *context, int argc, sqlite3_value **argv)
{
    (void)argc;
    struct sum *sum = sqlite3_aggregate_context(context, sizeof *sum);
    if (!sum) {
        sqlite3_result_error_nomem(context);
    } else if (sqlite3_value_type(argv[0]) != SQLITE_NULL) {
        sum->has_sample = true;
        sum->variance = add_capped(sum->variance, (uint64_t)sqlite3_value_int64(argv[0]));
    }
}

/* Rows that are all exact have no error. No rows at all may be a heap of which nothing was sampled. */
static void finish(sqlite3_context *context)
{
    const struct source *source = sqlite3_user_data(context);
    const struct sum *sum = sqlite3_aggregate_context(context, 0);
    uint64_t interval_bytes = source->q->view && (!sum || sum->has_sample) ? source->q->view->session.sample_bytes : 0;
    sqlite3_result_int64(context, (sqlite3_int64)noise_error(noise_of_bytes(interval_bytes, sum ? sum->variance : 0)));
}

int bytes_error_register(sqlite3 *db, struct source *source)
{
    return sqlite3_create_function(db, "bytes_error", 1, SQLITE_UTF8, source, NULL, add_row, finish);
}
