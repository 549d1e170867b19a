/* The limits that are too large to reach in a test through the collector, at smaller values. */
#include <string.h>

#include "server/sql/meter.h"
#include "server/sql/sql.h"
#include "tests/suite.h"

#define NUMBERS "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "

/* Both take about 10 MB. */
static const char SORT[] = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000) "
                           "SELECT i FROM n ORDER BY randomblob(1000)";
static const char WIDE[] = "SELECT max(randomblob(4e6), randomblob(3e6), randomblob(3e6)) IS NULL";

struct listener {
    int progress_left; /* It gives up when this reaches 0. */
};

static int take_page(void *context, Heapwire__Response *page, struct heapwire_error *err)
{
    (void)context, (void)page, (void)err;
    return 0;
}

static int take_progress(void *context, const Heapwire__Progress *progress, struct heapwire_error *err)
{
    (void)progress;
    return --((struct listener *)context)->progress_left ? 0 : error_set(err, HEAPWIRE_EFAILED, "the client has left");
}

/* The error's message, or "". */
static const char *ask(const char *sql, struct sql_limits limits, int progress_count)
{
    static struct heapwire_error err;
    struct view *v;
    static struct sql_usage usage;
    meter_install();
    ck_assert_int_eq(view_open(FIXTURE_PATH, &v, &err), 0);
    struct listener listener = {progress_count};
    int rc = sql_answer(v, sql, &limits, &usage, &(struct query_sink){take_page, take_progress, &listener}, &err);
    view_close(v);
    return rc < 0 ? err.message : "";
}

START_TEST(a_sort_spills_to_files_up_to_their_limit)
{
    struct sql_limits limits = sql_default_limits;
    limits.memory_bytes = 9 << 20;
    ck_assert_str_eq(ask(SORT, limits, -1), "");
    limits.file_bytes = 4 << 20;
    ck_assert_str_eq(ask(SORT, limits, -1), "the query needs more than the limit of 4.00 MiB of temporary files");
}
END_TEST

START_TEST(shared_limits_hold_and_each_query_gives_its_part_back)
{
    struct sql_limits limits = sql_default_limits;
    limits.shared_memory_bytes = limits.shared_file_bytes = 2 << 20;
    ck_assert_ptr_nonnull(strstr(ask(WIDE, limits, -1), "together need more than the limit of 2.00 MiB of memory"));
    limits.shared_memory_bytes = 16 << 20;
    ck_assert_ptr_nonnull(strstr(ask(SORT, limits, -1), "together need more than the limit of 2.00 MiB of temporary"));
    limits.shared_file_bytes = 32 << 20;
    for (int i = 0; i < 5; i++) {
        ck_assert_str_eq(ask(WIDE, limits, -1), "");
        ck_assert_str_eq(ask(SORT, limits, -1), "");
    }
}
END_TEST

START_TEST(a_query_fails_cleanly_wherever_its_memory_ends)
{
    static const char sql[] = "SELECT stack, sum(size), max(tag), instr(stack, 'x') FROM allocations JOIN stacks "
                              "USING (stack_id) WHERE id < 20 AND id IN (SELECT allocation_id FROM frees WHERE "
                              "allocation_id < 20) GROUP BY 1";
    struct sql_limits limits = sql_default_limits;
    const char *message;
    for (limits.memory_bytes = 1; *(message = ask(sql, limits, -1)); limits.memory_bytes += 4099)
        ck_assert_msg(strstr(message, "of memory"), "%s", message);
    ck_assert_int_gt(limits.memory_bytes, 1);
}
END_TEST

START_TEST(an_endless_query_ends_at_its_steps_or_when_its_client_leaves)
{
    struct sql_limits limits = sql_default_limits;
    ck_assert_str_eq(ask(NUMBERS "SELECT count(*) FROM n", limits, 100), "the client has left");
    limits.step_count = 100000;
    limits.steps_per_record = 0;
    ck_assert_ptr_nonnull(strstr(ask(NUMBERS "SELECT i FROM n", limits, -1), "limit of 100000 steps"));
    limits = sql_default_limits;
    limits.cpu_ns = 100000000;
    limits.cpu_ns_per_record = 0;
    ck_assert_ptr_nonnull(
        strstr(ask(NUMBERS "SELECT sum(length(randomblob(10000))) FROM n", limits, -1), "0.1 s of CPU time"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("sql limits");
    TCase *cases = tcase_create("limits");
    tcase_set_timeout(cases, 120);
    tcase_add_test(cases, a_sort_spills_to_files_up_to_their_limit);
    tcase_add_test(cases, shared_limits_hold_and_each_query_gives_its_part_back);
    tcase_add_test(cases, a_query_fails_cleanly_wherever_its_memory_ends);
    tcase_add_test(cases, an_endless_query_ends_at_its_steps_or_when_its_client_leaves);
    suite_add_tcase(suite, cases);
    return suite;
}
