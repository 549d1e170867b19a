/* What each kind of record counts for. */
#include "proto/base/numbers.h"
#include "server/store/totals.h"
#include "tests/suite.h"

#define LESS(n) (0 - (uint64_t)(n))

/* Each is of 10 bytes. */
static const struct {
    unsigned kind;
    struct tally tally;
} records[] = {
    {0, {1, 10, 0, 0, 1, 10}},
    {RECORD_REUSED, {1, 10, 0, 0, 1, 10}},
    {RECORD_FREE, {0, 0, 1, 10, LESS(1), LESS(10)}},
    {RECORD_FREE | RECORD_PART, {0, 0, 1, 10, LESS(1), LESS(10)}},
    {RECORD_FREE | RECORD_PART | RECORD_LEAVES, {0, 0, 1, 10, 0, LESS(10)}},
    {RECORD_FREE | RECORD_SUPERSEDED, {0, 0, 0, 0, LESS(1), LESS(10)}},
    {RECORD_FREE | RECORD_SUPERSEDED | RECORD_PART | RECORD_LEAVES, {0, 0, 0, 0, 0, LESS(10)}},
    {RECORD_FREE | RECORD_LATE | RECORD_PART | RECORD_LEAVES, {0, 0, 1, 10, 0, 0}},
};

START_TEST(a_record_counts_by_what_happened_and_not_by_how_it_is_stored)
{
    struct tally plain = tally_record(records[_i].kind, weight_exact(10));
    struct tally stored = tally_record(records[_i].kind | RECORD_FAR | RECORD_DETAIL, weight_exact(10));
    ck_assert_mem_eq(&plain, &records[_i].tally, sizeof plain);
    ck_assert_mem_eq(&stored, &records[_i].tally, sizeof stored);
}
END_TEST

START_TEST(an_allocation_that_is_left_in_parts_counts_once)
{
    struct totals t = totals_of_allocation(weight_exact(100));
    totals_add(&t, totals_of_unfreed(weight_exact(30), false));
    totals_add(&t, totals_of_unfreed(weight_exact(20), true));
    ck_assert(t.count == 1 && t.bytes == 100 && t.unfreed_count == 1 && t.unfreed_bytes == 50);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("totals");
    TCase *cases = tcase_create("records");
    tcase_add_loop_test(cases, a_record_counts_by_what_happened_and_not_by_how_it_is_stored, 0, COUNT_OF(records));
    tcase_add_test(cases, an_allocation_that_is_left_in_parts_counts_once);
    suite_add_tcase(suite, cases);
    return suite;
}
