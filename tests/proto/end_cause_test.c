#include "proto/wire/end_cause.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "proto/base/error.h"
#include "proto/base/numbers.h"
#include "tests/suite.h"

START_TEST(every_cause_has_a_name_of_its_own_and_a_reason)
{
    const char *name = end_cause_name(_i);
    ck_assert_int_eq(end_cause_named(name), _i);
    ck_assert_ptr_nonnull(strchr(end_cause_reason(name), ' '));
}
END_TEST

START_TEST(the_causes_with_a_goodbye_are_those_of_the_protocol)
{
    const ProtobufCEnumDescriptor *causes = &heapwire__goodbye__cause__descriptor;
    unsigned count = 0;
    for (enum end_cause cause = 0; cause <= END_UNKNOWN; cause++) count += end_cause_has_goodbye(cause);
    ck_assert_uint_eq(count, causes->n_values);
    for (unsigned i = 0; i < causes->n_values; i++) {
        enum end_cause cause = end_cause_of_goodbye(causes->values[i].value);
        ck_assert(end_cause_has_goodbye(cause));
        ck_assert_int_eq(strcasecmp(end_cause_name(cause), causes->values[i].name + strlen("CAUSE_")), 0);
    }
}
END_TEST

START_TEST(a_cause_of_a_later_version_is_borne)
{
    ck_assert_int_eq(end_cause_named("melted"), END_UNKNOWN);
    ck_assert_int_eq(end_cause_named(""), END_UNKNOWN);
    ck_assert_str_eq(end_cause_reason("melted"), "melted");
    ck_assert_int_eq(end_cause_of_goodbye((Heapwire__Goodbye__Cause)END_KILLED), END_EXIT);
    ck_assert_int_eq(end_cause_of_goodbye(-1), END_EXIT);
}
END_TEST

START_TEST(a_failure_ends_a_capture_by_its_kind)
{
    ck_assert_str_eq(end_cause_name(end_cause_of_error(HEAPWIRE_EPROTO)), "protocol_error");
    ck_assert_str_eq(end_cause_name(end_cause_of_error(HEAPWIRE_ELIMIT)), "limit");
    ck_assert_str_eq(end_cause_name(end_cause_of_error(HEAPWIRE_EFAILED)), "storage_error");
}
END_TEST

#define CODE(n)                                                                                                        \
    {                                                                                                                  \
        .how_case = HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE, .exit_code = (n)                                             \
    }
#define SIGNAL(n)                                                                                                      \
    {                                                                                                                  \
        .how_case = HEAPWIRE__EXIT_STATUS__HOW_SIGNAL, .signal = (n)                                                   \
    }

static struct {
    char *cause;
    Heapwire__ExitStatus status;
    const char *words;
} endings[] = {
    {"exit", CODE(1), "exited with status 1"},
    {"exit", CODE(0xc000013a), "exited with status 0xC000013A (Ctrl-C)"},
    {"crash", CODE(0xc0000005), "crashed with exception 0xC0000005 (access violation)"},
    {"killed", SIGNAL(9), "killed by signal 9 (Killed)"},
    {"limit", CODE(0), "a limit was reached; the title exited with status 0"},
    {"disconnected", SIGNAL(9), "the connection to the title was lost; the title ended by signal 9 (Killed)"},
    {"melted", {.exit_code = 0}, "ended for a reason that this version does not know"},
};

START_TEST(an_ending_is_described_with_its_status)
{
    char text[END_CAUSE_TEXT_BYTES];
    Heapwire__Session session = {.end_cause = endings[_i].cause, .exit_status = &endings[_i].status};
    ck_assert_str_eq(end_cause_describe(text, &session), endings[_i].words);
}
END_TEST

START_TEST(a_signal_is_described_as_glibc_does)
{
    char text[END_CAUSE_TEXT_BYTES], expected[END_CAUSE_TEXT_BYTES];
    for (uint32_t number = 0; number < 70; number++) {
        Heapwire__Session session = {.end_cause = "killed", .exit_status = &(Heapwire__ExitStatus)SIGNAL(number)};
        snprintf(expected, sizeof expected, "killed by signal %u (%s)", number, strsignal((int)number));
        ck_assert_str_eq(end_cause_describe(text, &session), expected);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("end causes");
    TCase *cases = tcase_create("causes");
    tcase_add_loop_test(cases, every_cause_has_a_name_of_its_own_and_a_reason, 0, END_UNKNOWN);
    tcase_add_test(cases, the_causes_with_a_goodbye_are_those_of_the_protocol);
    tcase_add_test(cases, a_cause_of_a_later_version_is_borne);
    tcase_add_test(cases, a_failure_ends_a_capture_by_its_kind);
    tcase_add_loop_test(cases, an_ending_is_described_with_its_status, 0, COUNT_OF(endings));
    tcase_add_test(cases, a_signal_is_described_as_glibc_does);
    suite_add_tcase(suite, cases);
    return suite;
}
