/* Split DWARF must read as the same code does when it is built without the split, wherever its files are. */
#include "tests/server/symbols/module.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Without -ffunction-sections, a unit's range lists count from its own first address. */
static const struct toolchain {
    const char *compiler, *packer;
} toolchains[] = {{"g++ -gdwarf-4", "dwp"},
                  {"g++ -gdwarf-4 -fno-reorder-blocks-and-partition", "dwp"},
                  {"g++ -gdwarf-5 -ffunction-sections -gz", NULL},
                  {"g++ -gdwarf-5 -fdebug-types-section", NULL},
                  {"clang++ -gdwarf-4 -ffunction-sections", "llvm-dwp"},
                  {"clang++ -gdwarf-5", "llvm-dwp"},
                  {"clang++ -gdwarf-5 -ffunction-sections", "llvm-dwp"}};

/* Leaves build/bin/NAME.so, with its objects in build/obj/. */
static void build(const char *compiler, const char *flags, const char *name)
{
    shell("mkdir -p build/bin build/obj && cd build && compile='%s -O2 -g -fPIC -fno-exceptions -w -c %s' && "
          "$compile -x c '" SOURCES "/plain.c' -o obj/plain.o && $compile '" SOURCES "/world.cpp' -o obj/world.o && "
          "g++ -shared -nostdlib -Wl,--build-id obj/plain.o obj/world.o -o bin/%s.so",
          compiler, flags, name);
}

static void build_both(const char *compiler)
{
    build(compiler, "", "whole");
    build(compiler, "-gsplit-dwarf", "lib");
}

static void assert_reads_as_whole(const char *path, const char *dir)
{
    struct symbols *whole = module_open(module_describe("build/bin/whole.so"), "build/bin/whole.so", NULL);
    const struct module *m = module_describe(path);
    struct symbols *split = module_open(m, path, dir);
    for (size_t i = 0; i < m->address_count; i++) {
        struct symbol found[SYMBOLS_MAX_INLINE_DEPTH], expected[SYMBOLS_MAX_INLINE_DEPTH];
        size_t count = symbols_lookup(whole, m->addresses[i], expected);
        ck_assert_msg(symbols_lookup(split, m->addresses[i], found) == count, "the depth at %" PRIx64, m->addresses[i]);
        for (size_t j = 0; j < count; j++) {
            ck_assert_str_eq(found[j].name, expected[j].name);
            ck_assert_pstr_eq(found[j].file, expected[j].file);
            ck_assert_uint_eq(found[j].line, expected[j].line);
        }
    }
    ck_assert(module_has_stack(
        m, split,
        "+game::both_ways(unsigned long, char const*):200 < game::update(game::Pool const&, char const*):501"));
    ck_assert_pstr_eq(symbols_problem(split), NULL);
    symbols_close(split);
    symbols_close(whole);
}

START_TEST(dwo_files_and_their_package_give_the_frames_of_a_whole_build)
{
    build_both(toolchains[_i].compiler);
    assert_reads_as_whole("build/bin/lib.so", NULL);
    if (!toolchains[_i].packer) return;
    shell("cd build && %s obj/*.dwo -o bin/lib.so.dwp && rm obj/*.dwo", toolchains[_i].packer);
    assert_reads_as_whole("build/bin/lib.so", NULL);
}
END_TEST

static const char *const prefix_maps[] = {"g++ -ffile-prefix-map='$PWD'=.", "clang++ -ffile-prefix-map='$PWD'=.",
                                          "g++ -fdebug-prefix-map='${PWD%/*}'=/nowhere/src"};

START_TEST(a_prefix_map_loses_no_inlined_function)
{
    build_both(prefix_maps[_i]);
    assert_reads_as_whole("build/bin/lib.so", NULL);
}
END_TEST

static const char *const moves[] = {"mv build/obj dir", "mv build/obj/*.dwo dir", "mv build/obj/*.dwo dir/a/b",
                                    "dwp build/obj/*.dwo -o dir/lib.so.dwp", "dwp build/obj/*.dwo -o dir/a/b/any.dwp"};

START_TEST(the_files_are_found_anywhere_below_a_folder)
{
    build_both("g++ -gdwarf-4");
    shell("mkdir -p dir/a/b && %s && rm -rf build/obj", moves[_i]);
    assert_reads_as_whole("build/bin/lib.so", "dir");
}
END_TEST

START_TEST(a_package_of_another_build_is_passed_over)
{
    build("g++ -gdwarf-4 -Dsink=other", "-gsplit-dwarf", "lib");
    shell("dwp build/obj/*.dwo -o build/bin/lib.so.dwp");
    build_both("g++ -gdwarf-4");
    assert_reads_as_whole("build/bin/lib.so", NULL);
}
END_TEST

START_TEST(a_dwo_file_that_is_missing_or_of_another_build_is_named)
{
    build("g++", "-gsplit-dwarf", "lib");
    shell(_i ? "cp build/obj/plain.dwo build/obj/world.dwo" : "rm build/obj/world.dwo");
    const struct module *m = module_describe("build/bin/lib.so");
    struct symbols *s = module_open(m, "build/bin/lib.so", NULL);
    ck_assert(module_has_stack(m, s, STACK_IN_C));
    ck_assert(module_has_stack(m, s, "game::cloned(long, long):700"));
    ck_assert_ptr_nonnull(symbols_problem(s));
    ck_assert_ptr_nonnull(
        strstr(symbols_problem(s), _i ? "obj/world.dwo is of another build" : "obj/world.dwo is missing"));
    ck_assert_ptr_nonnull(strstr(symbols_problem(s), "lack their inlined functions"));
    ck_assert_ptr_nonnull(strstr(symbols_problem(s), "a line may be that of an inlined function"));
    symbols_close(s);
}
END_TEST

START_TEST(a_damaged_package_gives_well_formed_frames)
{
    build(_i ? "clang++ -gdwarf-5" : "clang++ -gdwarf-4", "-gsplit-dwarf", "lib");
    shell("llvm-dwp build/obj/*.dwo -o build/bin/lib.so.dwp && rm -r build/obj");
    const struct module *m = module_describe("build/bin/lib.so");
    static uint8_t bytes[1 << 16];
    FILE *file = fopen("build/bin/lib.so.dwp", "r+");
    ck_assert_ptr_nonnull(file);
    size_t size_bytes = fread(bytes, 1, sizeof bytes, file);
    unsigned seed = (unsigned)_i;
    for (int round = 0; round < 200; round++) {
        module_write_damaged(file, bytes, size_bytes, 8, &seed);
        struct symbols *s = module_open(m, "build/bin/lib.so", NULL);
        ck_assert_uint_gt(module_check_frames(m, s), 0);
        symbols_close(s);
    }
    fclose(file);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("symbols");
    TCase *tests = case_in_scratch_folder(suite, "split");
    tcase_add_loop_test(tests, dwo_files_and_their_package_give_the_frames_of_a_whole_build, 0, COUNT(toolchains));
    tcase_add_loop_test(tests, a_prefix_map_loses_no_inlined_function, 0, COUNT(prefix_maps));
    tcase_add_loop_test(tests, the_files_are_found_anywhere_below_a_folder, 0, COUNT(moves));
    tcase_add_test(tests, a_package_of_another_build_is_passed_over);
    tcase_add_loop_test(tests, a_dwo_file_that_is_missing_or_of_another_build_is_named, 0, 2);
    tcase_add_loop_test(tests, a_damaged_package_gives_well_formed_frames, 0, 2);
    return suite;
}
