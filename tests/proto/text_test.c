#include "proto/base/text.h"

#include <stdlib.h>
#include <string.h>

#include "tests/suite.h"

#define BAD "\xef\xbf\xbd"

static const struct {
    const char *given, *stored, *printed;
} examples[] = {
    {"", "", ""},
    {"C:\\a 'b' \"c\"", "C:\\a 'b' \"c\"", "C:\\a 'b' \"c\""},
    {"\u00e9\u65e5\U0001f3ae", "\u00e9\u65e5\U0001f3ae", "\u00e9\u65e5\U0001f3ae"},
    {"\x1b[2J\n\x7f", "\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f"},
    {"\xc2\x9b", "\xc2\x9b", "\\u009b"},
    {"\xe2\x80\xaex\xe2\x80\xac", "\xe2\x80\xaex\xe2\x80\xac", "\\u202ex\\u202c"},
    {"x\xffy", "x" BAD "y", "x\\xffy"},
    {"\xc0\xaf", BAD BAD, "\\xc0\\xaf"},                           /* Overlong. */
    {"\xed\xa0\x80", BAD BAD BAD, "\\xed\\xa0\\x80"},              /* A surrogate. */
    {"\xf4\x90\x80\x80", BAD BAD BAD BAD, "\\xf4\\x90\\x80\\x80"}, /* Past U+10FFFF. */
    {"x\xe6\x97", "x" BAD BAD, "x\\xe6\\x97"},                     /* Cut short. */
};

START_TEST(text_is_made_valid_and_printable)
{
    char *stored = text_to_utf8(examples[_i].given, strlen(examples[_i].given));
    char *printed = text_printable(examples[_i].given);
    ck_assert_str_eq(stored, examples[_i].stored);
    ck_assert_str_eq(printed, examples[_i].printed);
    free(stored);
    free(printed);
}
END_TEST

START_TEST(nul_does_not_cut_text_short)
{
    char *stored = text_to_utf8("x\0y", 3), *empty = text_to_utf8(NULL, 0);
    ck_assert_str_eq(stored, "x" BAD "y");
    ck_assert_str_eq(empty, "");
    free(stored);
    free(empty);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("text");
    TCase *cases = tcase_create("text");
    tcase_add_loop_test(cases, text_is_made_valid_and_printable, 0, sizeof examples / sizeof *examples);
    tcase_add_test(cases, nul_does_not_cut_text_short);
    suite_add_tcase(suite, cases);
    return suite;
}
