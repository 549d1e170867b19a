#include "server/symbols/common/demangle.h"
#include "tests/server/symbols/module.h"

#include <stdio.h>
#include <string.h>

static char name[2 * DEMANGLE_MAX_BYTES], expected[2 * DEMANGLE_MAX_BYTES];

static void append(char *text, const char *piece, int times)
{
    for (text += strlen(text); times > 0; times--) text = stpcpy(text, piece);
}

static void assert_reads_as(const char *mangled, const char *text)
{
    struct memo *memo = memo_open();
    const char *found = demangle(memo, mangled);
    ck_assert_msg(strcmp(found, text) == 0, "%.300s reads as %.300s", mangled, found);
    memo_close(memo);
}

START_TEST(versions_and_clone_suffixes_are_dropped)
{
    assert_reads_as("memcpy@@GLIBC_2.14", "memcpy");
    assert_reads_as("grow.constprop.0.isra.0.cold", "grow");
    assert_reads_as("grow.llvm.1234567", "grow");
    assert_reads_as("_ZL4growi.part.0.lto_priv.1", "grow(int)");
    assert_reads_as("_Znwm@GLIBCXX_3.4", "operator new(unsigned long)");
    assert_reads_as("runtime.main", "runtime.main");
    assert_reads_as("i", "i");
    assert_reads_as("_Zbroken", "_Zbroken");
    assert_reads_as("", "");
}
END_TEST

START_TEST(both_manglings_of_a_dependent_name_are_read)
{
    assert_reads_as("_Z1fIiEDTclsr3stdE5beginfp_EET_", "f<int>(int)");
    assert_reads_as("_Z1fIiEDtsr1AIT_E1xES1_", "f<int>(int)");
}
END_TEST

START_TEST(the_standard_library_reads_as_in_cxxfilt_less_return_types)
{
    shell("nm -D --defined-only --without-symbol-versions \"$(g++ -print-file-name=libstdc++.so)\" | "
          "awk '$2 ~ /[TW]/ && $3 ~ /^_Z[NS]/ && $3 !~ /^_ZS.*I/ { print $3 }' > mangled");
    char *text = shell("c++filt --no-verbose < mangled | paste mangled -");
    struct memo *memo = memo_open();
    int count = 0;
    for (char *line; (line = strsep(&text, "\n")) && *line; count++) {
        const char *found = demangle(memo, strsep(&line, "\t"));
        size_t length = strlen(found), whole = strlen(line);
        ck_assert_msg(length <= whole && strcmp(line + whole - length, found) == 0 &&
                          (length == whole || line[whole - length - 1] == ' '),
                      "%s reads as %s", line, found);
    }
    ck_assert_int_gt(count, 1000);
    memo_close(memo);
}
END_TEST

START_TEST(a_name_of_100_kb_is_demangled)
{
    append(name, "_Z100000", 1);
    append(name, "a", 100000);
    append(name, "v", 1);
    append(expected, "a", 100000);
    append(expected, "()", 1);
    assert_reads_as(name, expected);
}
END_TEST

START_TEST(a_name_that_nests_without_end_stays_mangled)
{
    static const char *const openers[] = {"P", "1aI", "PF", "Z1a", "A1_"};
    append(name, "_Z1f", 1);
    append(name, openers[_i / 2], _i % 2 ? 80000 : 330);
    assert_reads_as(name, name);
}
END_TEST

START_TEST(a_name_of_100000_pointers_stays_mangled)
{
    append(name, "_Z1f", 1);
    append(name, "P", 100000);
    append(name, "i", 1);
    assert_reads_as(name, name);
}
END_TEST

/* Each type is a pair of the one before. As a pack expansion it is searched whole before anything is printed. */
START_TEST(a_short_name_for_an_immense_type_stays_mangled)
{
    enum { LEVELS = 35 };
    append(name, _i ? "_Z1fDp1p" : "_Z1f1p", 1);
    append(name, "IS_", LEVELS);
    append(name, "IiiE", 1);
    for (int level = 0; level < LEVELS; level++)
        append(name, (char[]){'S', "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[level], '_', 'E', '\0'}, 1);
    assert_reads_as(name, name);
}
END_TEST

START_TEST(a_name_with_thousands_of_templates_and_references_stays_mangled)
{
    append(name, "_Z1fIiEv", 1);
    append(name, "RT_1aIiE", 10000);
    assert_reads_as(name, name);
}
END_TEST

START_TEST(rust_names_have_no_escapes_and_no_hash)
{
    assert_reads_as("_ZN4game5Level4load17h0123456789abcdefE.llvm.42", "game::Level::load");
    assert_reads_as("_ZN4game13Pool$LT$T$GT$4take17h0123456789abcdefE", "game::Pool<T>::take");
    assert_reads_as("_RINvCs1234_4game4takehEB2_", "game::take::<u8>");
    /* The hash and the name have the letters of a for<...>. */
    assert_reads_as("_RNvCs1xDGV85I1S7_4game10CFGFILE_xy", "game::CFGFILE_xy");
    assert_reads_as("_Read", "_Read");
}
END_TEST

START_TEST(a_rust_name_with_countless_lifetimes_stays_mangled)
{
    const char *hidden = "_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1f", *printed = "_RINvC1a1bFGzzzzzzzzzz_EuE";
    assert_reads_as("_RINvC1a1bFG_EuE", "a::b::<for<'a> fn()>");
    assert_reads_as(hidden, hidden);
    assert_reads_as(printed, printed);
}
END_TEST

START_TEST(d_names_have_their_modules_and_parameters)
{
    assert_reads_as("_D4game5Level4loadMFiAyaZv", "game.Level.load(int, immutable(char)[])");
    assert_reads_as("_D4game4swapFPiQcZv", "game.swap(int*, int*)");
    assert_reads_as("_Dmain", "D main");
    assert_reads_as("_DYNAMIC", "_DYNAMIC");
}
END_TEST

/* Each parameter is a map from the one before to itself. */
START_TEST(a_short_d_name_for_an_immense_type_stays_mangled)
{
    append(name, "_D1fFHPiPi", 1);
    append(name, "HQgQi", _i ? 60 : 1);
    append(name, "Zv", 1);
    assert_reads_as(name, _i ? name : "f(int*[int*], int*[int*][int*[int*]])");
}
END_TEST

static void clear_texts(void)
{
    name[0] = expected[0] = '\0';
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("symbols");
    TCase *tests = case_in_scratch_folder(suite, "demangle");
    tcase_add_checked_fixture(tests, clear_texts, NULL);
    tcase_add_test(tests, versions_and_clone_suffixes_are_dropped);
    tcase_add_test(tests, the_standard_library_reads_as_in_cxxfilt_less_return_types);
    tcase_add_test(tests, both_manglings_of_a_dependent_name_are_read);
    tcase_add_test(tests, a_name_of_100_kb_is_demangled);
    tcase_add_loop_test(tests, a_name_that_nests_without_end_stays_mangled, 0, 10);
    tcase_add_test(tests, a_name_of_100000_pointers_stays_mangled);
    tcase_add_loop_test(tests, a_short_name_for_an_immense_type_stays_mangled, 0, 2);
    tcase_add_test(tests, a_name_with_thousands_of_templates_and_references_stays_mangled);
    tcase_add_test(tests, rust_names_have_no_escapes_and_no_hash);
    tcase_add_test(tests, a_rust_name_with_countless_lifetimes_stays_mangled);
    tcase_add_test(tests, d_names_have_their_modules_and_parameters);
    tcase_add_loop_test(tests, a_short_d_name_for_an_immense_type_stays_mangled, 0, 2);
    return suite;
}
