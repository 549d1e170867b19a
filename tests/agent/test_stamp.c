/* Who may read the clock without waiting. No test can make a processor read it early, so this follows the claim. */
#include "agent/record/buffer.h"
#include "agent/record/stamp.h"
#include "tests/suite.h"

_Atomic uint64_t clock_os_offset;

uint64_t platform_now_ns(void)
{
    return 1000;
}

static struct lane own, other;

static bool holds_claim(const struct lane *lane)
{
    return stamp_claim.lane == (uintptr_t)lane + STAMP_HELD;
}

static void fill_chunk(const struct lane *lane)
{
    stamp_take(lane);
    stamp_renew_claim(lane);
}

static void reset(void)
{
    stamp_claim.lane = clock_os_offset = 0;
}

START_TEST(a_claim_holds_after_a_whole_chunk_alone)
{
    fill_chunk(&own);
    ck_assert(!holds_claim(&own));
    for (int i = 0; i < 3; i++) {
        fill_chunk(&own);
        ck_assert(holds_claim(&own));
    }
}
END_TEST

START_TEST(another_lanes_stamp_ends_an_offer_or_a_claim)
{
    for (int i = 0; i <= _i; i++) fill_chunk(&own);
    stamp_take(&other);
    ck_assert(!holds_claim(&own));
    fill_chunk(&own);
    ck_assert(!holds_claim(&own));
    fill_chunk(&own);
    ck_assert(holds_claim(&own));
}
END_TEST

START_TEST(lanes_that_take_turns_never_hold_it)
{
    for (int i = 0; i < 8; i++) {
        fill_chunk(i % 2 ? &own : &other);
        ck_assert(!holds_claim(&own) && !holds_claim(&other));
    }
}
END_TEST

START_TEST(a_claim_does_not_keep_a_lane_from_the_os_clock)
{
    fill_chunk(&own);
    fill_chunk(&own);
    clock_os_offset = 7;
    ck_assert_uint_eq(stamp_take(&own), 1007);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("stamps");
    TCase *cases = tcase_create("claims");
    tcase_add_checked_fixture(cases, reset, NULL);
    tcase_add_test(cases, a_claim_holds_after_a_whole_chunk_alone);
    tcase_add_loop_test(cases, another_lanes_stamp_ends_an_offer_or_a_claim, 0, 2);
    tcase_add_test(cases, lanes_that_take_turns_never_hold_it);
    tcase_add_test(cases, a_claim_does_not_keep_a_lane_from_the_os_clock);
    suite_add_tcase(suite, cases);
    return suite;
}
