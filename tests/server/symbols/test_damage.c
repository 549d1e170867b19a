#include "tests/server/symbols/module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static const char *const harmless[] = {"rm lib.so", "touch -d yesterday lib.so", "cat \"$BUILT/gcc5.so\" > lib.so",
                                       "cp \"$BUILT/gcc4.so\" new && mv new lib.so"};
static const char *const harmful[] = {"truncate -s 0 lib.so", "truncate -s 9000 lib.so",
                                      "cat \"$BUILT/clang5.so\" > lib.so",
                                      "dd if=\"$BUILT/clang5.so\" of=lib.so bs=4096 count=1 conv=notrunc status=none"};

static struct symbols *open_copy(const struct module *m)
{
    shell("cp \"$BUILT/gcc5.so\" lib.so && touch -d 'last week' lib.so");
    return module_open(m, "./lib.so", NULL);
}

START_TEST(a_file_that_is_deleted_or_replaced_while_open_is_still_read)
{
    const struct module *m = module_describe("gcc5");
    struct symbols *s = open_copy(m);
    shell("%s", harmless[_i]);
    ck_assert(module_has_stack(m, s, STACK_IN_CXX));
    ck_assert_pstr_eq(symbols_problem(s), NULL);
    symbols_close(s);
}
END_TEST

START_TEST(a_file_that_is_overwritten_before_it_is_read_names_nothing_and_says_why)
{
    const struct module *m = module_describe("gcc5");
    struct symbols *s = open_copy(m);
    struct symbol frames[SYMBOLS_MAX_INLINE_DEPTH];
    shell("%s", harmful[_i]);
    for (size_t i = 0; i < m->address_count; i++) ck_assert_uint_eq(symbols_lookup(s, m->addresses[i], frames), 0);
    ck_assert_pstr_eq(symbols_problem(s), "./lib.so changed while its symbols were being read");
    ck_assert_str_eq(symbols_source(s), "none");
    symbols_close(s);
}
END_TEST

START_TEST(a_file_that_is_overwritten_between_lookups_keeps_its_names)
{
    const struct module *m = module_describe("gcc5");
    struct symbols *s = open_copy(m);
    struct symbol frames[SYMBOLS_MAX_INLINE_DEPTH];
    size_t count = symbols_lookup(s, strtoull(shell("nm lib.so | grep from_c"), NULL, 16), frames);
    ck_assert_uint_gt(count, 0);
    const char *name = frames[count - 1].name;
    shell("%s", harmful[_i]);
    for (size_t i = 0; i < m->address_count; i++) ck_assert_uint_gt(symbols_lookup(s, m->addresses[i], frames), 0);
    ck_assert_str_eq(name, "from_c");
    symbols_close(s);
}
END_TEST

static const struct module *build_with_split_dwarf(void)
{
    shell("g++ -O2 -g -gsplit-dwarf -fPIC -c '" SOURCES "/world.cpp' && g++ -shared -nostdlib world.o -o lib.so");
    return module_describe("./lib.so");
}

START_TEST(a_dwo_file_may_be_truncated_between_lookups)
{
    const struct module *m = build_with_split_dwarf();
    struct symbols *s = module_open(m, "./lib.so", NULL);
    struct symbol frames[SYMBOLS_MAX_INLINE_DEPTH];
    ck_assert_uint_gt(symbols_lookup(s, m->addresses[0], frames), 0);
    shell("truncate -c -s 0 world.dwo");
    ck_assert(module_has_stack(m, s, STACK_IN_CXX));
    symbols_close(s);
}
END_TEST

START_TEST(a_dwo_file_that_is_a_fifo_leaves_names_and_lines)
{
    const struct module *m = build_with_split_dwarf();
    shell("rm world.dwo && mkfifo world.dwo");
    struct symbols *s = module_open(m, "./lib.so", NULL);
    ck_assert(module_has_stack(m, s, "game::cloned(long, long):700"));
    symbols_close(s);
}
END_TEST

static const char *const damaged_builds[] = {"gcc5", "gcc4", "gcc-lto", "gcc-zlib", "gcc-zstd", "clang5"};

START_TEST(random_damage_gives_well_formed_frames_or_none)
{
    static uint8_t bytes[1 << 18];
    const struct module *m = module_describe(damaged_builds[_i]);
    shell("cp \"$BUILT/%s.so\" lib.so", damaged_builds[_i]);
    FILE *file = fopen("lib.so", "r+");
    ck_assert_ptr_nonnull(file);
    size_t size_bytes = fread(bytes, 1, sizeof bytes, file), text_bytes = 0;
    unsigned seed = (unsigned)_i;
    for (int round = 0; round < 300; round++) {
        module_write_damaged(file, bytes, size_bytes, 64, &seed);
        struct symbols *s = module_open(m, "./lib.so", NULL);
        text_bytes += module_check_frames(m, s);
        symbols_close(s);
    }
    fclose(file);
    ck_assert_uint_gt(text_bytes, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("symbols");
    TCase *tests = case_in_scratch_folder(suite, "damage");
    tcase_add_loop_test(tests, a_file_that_is_deleted_or_replaced_while_open_is_still_read, 0, COUNT(harmless));
    tcase_add_loop_test(tests, a_file_that_is_overwritten_before_it_is_read_names_nothing_and_says_why, 0,
                        COUNT(harmful));
    tcase_add_loop_test(tests, a_file_that_is_overwritten_between_lookups_keeps_its_names, 0, COUNT(harmful));
    tcase_add_test(tests, a_dwo_file_may_be_truncated_between_lookups);
    tcase_add_test(tests, a_dwo_file_that_is_a_fifo_leaves_names_and_lines);
    tcase_add_loop_test(tests, random_damage_gives_well_formed_frames_or_none, 0, COUNT(damaged_builds));
    return suite;
}
