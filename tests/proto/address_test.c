#include "proto/wire/address.h"

#include <string.h>

#include "tests/suite.h"

static const char *const good[][3] = {
    {"127.0.0.1:0", "127.0.0.1", "127.0.0.1:0"},  {"dev-kit.lan:65535", "dev-kit.lan", "dev-kit.lan:65535"},
    {"[::1]:7719", "::1", "[::1]:7719"},          {"[fe80::1%eth0]", "fe80::1%eth0", "[fe80::1%eth0]:7719"},
    {"localhost", "localhost", "localhost:7719"}, {":80", "127.0.0.1", "127.0.0.1:80"},
};

static const char *const bad[] = {
    "",          "7719",      "host:",        "host:65536", "host:99999999999999999999999",
    "host:-1",   "host:http", "::1:7719",     "[::1",       "[]:1",
    "[::1]7719", "a b:1",     "tcp://host:1",
};

START_TEST(address_is_split_and_written_back)
{
    struct address address;
    struct heapwire_error err;
    char text[ADDRESS_TEXT_BYTES];
    ck_assert_int_eq(address_parse(good[_i][0], &address, &err), 0);
    ck_assert_str_eq(address.host, good[_i][1]);
    ck_assert_str_eq(address_format(text, &address), good[_i][2]);
}
END_TEST

START_TEST(bad_address_is_refused_and_quoted)
{
    struct address address;
    struct heapwire_error err;
    ck_assert_int_eq(address_parse(bad[_i], &address, &err), HEAPWIRE_EINVALID);
    ck_assert_ptr_nonnull(strstr(err.message, bad[_i]));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("address");
    TCase *cases = tcase_create("address");
    tcase_add_loop_test(cases, address_is_split_and_written_back, 0, sizeof good / sizeof *good);
    tcase_add_loop_test(cases, bad_address_is_refused_and_quoted, 0, sizeof bad / sizeof *bad);
    suite_add_tcase(suite, cases);
    return suite;
}
