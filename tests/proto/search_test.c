#include "proto/base/search.h"

#include <stdbool.h>
#include <stdint.h>

#include "tests/suite.h"

static bool is_before(size_t at, size_t count, size_t boundary, unsigned *probe_count)
{
    if (at >= count) ck_abort_msg("it looks at index %zu of %zu", at, count);
    ++*probe_count;
    return at < boundary;
}

static void check_search(size_t count, size_t boundary)
{
    size_t at;
    unsigned probe_count = 0, bit_count = 0;
    SEARCH(at, count, is_before(at, count, boundary, &probe_count));
    for (size_t rest = count; rest; rest /= 2) bit_count++;
    if (at != boundary || probe_count != bit_count)
        ck_abort_msg("it finds %zu for %zu of %zu, in %u steps", at, boundary, count, probe_count);
}

START_TEST(every_boundary_is_found_in_one_step_for_each_bit_of_the_count)
{
    for (size_t count = 0; count <= 130; count++)
        for (size_t boundary = 0; boundary <= count; boundary++) check_search(count, boundary);
}
END_TEST

START_TEST(a_huge_count_does_not_overflow)
{
    check_search(SIZE_MAX - 1, SIZE_MAX - 2);
    check_search(SIZE_MAX - 1, SIZE_MAX - 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("search");
    TCase *cases = tcase_create("search");
    tcase_add_test(cases, every_boundary_is_found_in_one_step_for_each_bit_of_the_count);
    tcase_add_test(cases, a_huge_count_does_not_overflow);
    suite_add_tcase(suite, cases);
    return suite;
}
