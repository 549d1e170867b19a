#include "tests/server/symbols/module.h"

#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define ASSERT_PROBLEM(s, part)                                                                                        \
    ck_assert_msg(symbols_problem(s) && strstr(symbols_problem(s), part), "the problem is: %s", symbols_problem(s))

/* Leaves a stripped bin/lib.so, and its debug file as "debug". */
static const struct module *strip(const char *build)
{
    shell("mkdir bin dir && objcopy --only-keep-debug \"$BUILT/%s.so\" debug && "
          "objcopy --strip-all \"$BUILT/%s.so\" bin/lib.so",
          build, build);
    return module_describe(build);
}

static void assert_has_debug_info(const struct module *m, const char *path, const char *dir)
{
    struct symbols *s = module_open(m, path, dir);
    ck_assert_str_eq(symbols_source(s), "debug info");
    ck_assert(module_has_stack(m, s, STACK_IN_CXX));
    ck_assert_pstr_eq(symbols_problem(s), NULL);
    symbols_close(s);
}

static void assert_names_nothing(const struct module *m, const char *path, const char *problem)
{
    struct symbols *s = module_open(m, path, NULL);
    struct symbol frames[SYMBOLS_MAX_INLINE_DEPTH];
    ck_assert_str_eq(symbols_source(s), "none");
    ASSERT_PROBLEM(s, problem);
    for (size_t i = 0; i < m->address_count; i++) ck_assert_uint_eq(symbols_lookup(s, m->addresses[i], frames), 0);
    symbols_close(s);
}

static const char *const places[] = {"lib.so", "lib.so.debug", "opt/kit/lib.so", "opt/kit/lib.so.debug"};

/* With no build id there is no search to fall back on, so each place is proved by itself. */
START_TEST(a_folder_is_tried_by_name_and_by_path)
{
    const struct module *m = strip("gcc-no-id");
    shell("install -D debug dir/%s", places[_i]);
    assert_has_debug_info(m, "/opt/kit/lib.so", "dir");
}
END_TEST

START_TEST(a_folder_is_tried_in_the_build_id_layout)
{
    const struct module *m = strip("gcc5");
    /* The search would not follow this link. */
    shell("install -D debug store/%.2s/%s.debug && ln -s ../store dir/.build-id", m->build_id_text,
          m->build_id_text + 2);
    assert_has_debug_info(m, "bin/lib.so", "dir");
}
END_TEST

START_TEST(a_renamed_and_nested_file_is_found_among_others_by_its_build_id)
{
    const struct module *m = strip("gcc5");
    shell("install -D debug dir/a/b/c/renamed && cp \"$BUILT/gcc4.so\" dir/lib.so && cp bin/lib.so dir/a/stripped && "
          "mkfifo dir/a/pipe && ln -s .. dir/a/loop && echo text > dir/notes");
    assert_has_debug_info(m, "/opt/kit/lib.so", "dir");
}
END_TEST

START_TEST(a_search_that_gives_up_says_so)
{
    const struct module *m = strip("gcc5");
    shell("install -D debug dir/below/renamed && cd dir && seq 5001 | xargs touch");
    struct symbols *s = module_open(m, "/opt/kit/lib.so", "dir");
    ASSERT_PROBLEM(s, "too many files");
    symbols_close(s);
}
END_TEST

static const char *const link_places[] = {"bin/other.dbg", "bin/.debug/other.dbg", "dir/other.dbg"};

START_TEST(a_debug_link_is_followed)
{
    const struct module *m = strip(_i % 2 ? "gcc5" : "gcc-no-id");
    shell("install -D debug %s && objcopy --add-gnu-debuglink=%s bin/lib.so", link_places[_i / 2], link_places[_i / 2]);
    assert_has_debug_info(m, "bin/lib.so", "dir");
}
END_TEST

START_TEST(a_linked_file_with_the_wrong_checksum_is_refused)
{
    const struct module *m = strip("gcc-no-id");
    shell("mv debug bin && objcopy --add-gnu-debuglink=bin/debug bin/lib.so && echo >> bin/debug");
    struct symbols *s = module_open(m, "bin/lib.so", NULL);
    ck_assert_str_eq(symbols_source(s), "exports");
    ASSERT_PROBLEM(s, "bin/debug is of another build");
    symbols_close(s);
}
END_TEST

START_TEST(a_rebuilt_module_is_refused_by_name_until_a_folder_has_the_right_one)
{
    const struct module *m = strip("gcc5");
    shell("cp \"$BUILT/gcc4.so\" bin/lib.so && mv debug dir/lib.so");
    assert_names_nothing(m, "bin/lib.so", "bin/lib.so is of another build");
    assert_names_nothing(m, "bin/lib.so", m->build_id_text);
    assert_has_debug_info(m, "bin/lib.so", "dir");
}
END_TEST

START_TEST(a_build_id_must_be_on_both_sides_or_neither)
{
    assert_names_nothing(module_describe("gcc-no-id"), BUILT "/gcc5.so", "another build");
    assert_names_nothing(module_describe("gcc5"), BUILT "/gcc-no-id.so", "another build");
}
END_TEST

START_TEST(a_path_that_is_no_elf_file_is_refused_with_the_cause)
{
    const struct module *m = module_describe("gcc5");
    shell("mkfifo pipe && mkdir folder && echo text > text && touch empty");
    assert_names_nothing(m, "./pipe", "./pipe is not a regular file");
    assert_names_nothing(m, "./folder", "./folder is not a regular file");
    assert_names_nothing(m, "./text", "./text is not an ELF file");
    assert_names_nothing(m, "./empty", "./empty is empty");
    assert_names_nothing(m, "./two\nlines\033", "./two?lines? is missing");
}
END_TEST

START_TEST(a_module_that_is_not_a_file_is_no_problem)
{
    struct symbols *s = module_open(module_describe("gcc5"), "linux-vdso.so.1", NULL);
    ck_assert_str_eq(symbols_source(s), "none");
    ck_assert_pstr_eq(symbols_problem(s), NULL);
    symbols_close(s);
}
END_TEST

START_TEST(the_shared_file_of_dwz_is_missed_by_name_and_found_in_a_folder)
{
    const struct module *m = module_describe("gcc-dwz");
    shell("cp \"$BUILT/gcc-dwz.so\" lib.so && mkfifo shared.dwz && install -D \"$BUILT/shared.dwz\" dir/moved");
    struct symbols *s = module_open(m, "./lib.so", NULL);
    ck_assert(module_has_stack(m, s, "game::cloned(long, long):700"));
    ASSERT_PROBLEM(s, "shared.dwz");
    symbols_close(s);
    assert_has_debug_info(m, "./lib.so", "dir");
}
END_TEST

/* As Fedora and Android strip: the packed table has only the functions that the module does not export. */
START_TEST(the_table_in_gnu_debugdata_adds_to_the_exports)
{
    const struct module *m = strip("gcc5");
    shell("objcopy -S --wildcard --keep-symbol='*cloned*' debug mini && xz mini");
    if (_i) shell("truncate -s -20 mini.xz");
    shell("objcopy --add-section .gnu_debugdata=mini.xz bin/lib.so");
    struct symbols *s = module_open(m, "bin/lib.so", NULL);
    ck_assert(module_has_stack(m, s, "from_c:0"));
    ck_assert(module_has_stack(m, s, "game::cloned(long, long):0") == !_i);
    ck_assert_str_eq(symbols_source(s), _i ? "exports" : "symbol table");
    ck_assert_pstr_eq(symbols_problem(s), _i ? "bin/lib.so has a .gnu_debugdata section that cannot be read" : NULL);
    symbols_close(s);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("symbols");
    TCase *tests = case_in_scratch_folder(suite, "search");
    tcase_add_loop_test(tests, a_folder_is_tried_by_name_and_by_path, 0, COUNT(places));
    tcase_add_test(tests, a_folder_is_tried_in_the_build_id_layout);
    tcase_add_test(tests, a_renamed_and_nested_file_is_found_among_others_by_its_build_id);
    tcase_add_test(tests, a_search_that_gives_up_says_so);
    tcase_add_loop_test(tests, a_debug_link_is_followed, 0, 2 * COUNT(link_places));
    tcase_add_test(tests, a_linked_file_with_the_wrong_checksum_is_refused);
    tcase_add_test(tests, a_rebuilt_module_is_refused_by_name_until_a_folder_has_the_right_one);
    tcase_add_test(tests, a_build_id_must_be_on_both_sides_or_neither);
    tcase_add_test(tests, a_path_that_is_no_elf_file_is_refused_with_the_cause);
    tcase_add_test(tests, a_module_that_is_not_a_file_is_no_problem);
    tcase_add_test(tests, the_shared_file_of_dwz_is_missed_by_name_and_found_in_a_folder);
    tcase_add_loop_test(tests, the_table_in_gnu_debugdata_adds_to_the_exports, 0, 2);
    return suite;
}
