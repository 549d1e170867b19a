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

START_TEST(searching_and_splitting_agree_with_glibc)
{
    static const char *const texts[] = {"", "a", "A,b", ",", "aAb,,B", "@`", "`", " ", "\xc3\x89", "\xc3\xa9", "ab"};
    enum { COUNT = sizeof texts / sizeof *texts };
    for (size_t i = 0; i < COUNT; i++) {
        for (size_t j = 0; j < COUNT; j++)
            ck_assert_ptr_eq(text_find_any_case(texts[i], texts[j]), strcasestr(texts[i], texts[j]));
        char ours[8], theirs[8], *our_rest = ours, *their_rest = theirs;
        ck_assert_ptr_eq(text_append(ours, texts[i]), ours + strlen(texts[i]));
        memcpy(theirs, ours, strlen(texts[i]) + 1);
        while (their_rest) ck_assert_str_eq(text_split(&our_rest, ','), strsep(&their_rest, ","));
        ck_assert_ptr_null(our_rest);
    }
}
END_TEST

START_TEST(every_character_but_a_surrogate_decodes_as_it_was_encoded)
{
    for (uint32_t character = 0, decoded; character <= 0x10ffff; character++) {
        char bytes[4];
        size_t length = (size_t)(text_encode(bytes, character) - bytes);
        bool is_same = text_decode(bytes, length, &decoded) == length && decoded == character;
        if (is_same == (character >= 0xd800 && character <= 0xdfff)) ck_abort_msg("U+%04X", character);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("text");
    TCase *cases = tcase_create("text");
    tcase_add_loop_test(cases, text_is_made_valid_and_printable, 0, sizeof examples / sizeof *examples);
    tcase_add_test(cases, nul_does_not_cut_text_short);
    tcase_add_test(cases, searching_and_splitting_agree_with_glibc);
    tcase_add_test(cases, every_character_but_a_surrogate_decodes_as_it_was_encoded);
    suite_add_tcase(suite, cases);
    return suite;
}
