#include "server/symbols/common/source_path.h"
#include "tests/server/symbols/module.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define ASSERT_STACK(stack) ck_assert_msg(module_has_stack(m, s, stack), "%s lacks %s", path, stack)

static const struct {
    const char *name;
    const char *twin; /* The same code in a form that llvm-symbolizer reads, where it cannot read this one. */
} builds[] = {{"gcc5", NULL},       {"gcc4", NULL},         {"gcc-lto", NULL},       {"gcc-zlib", NULL},
              {"gcc-zstd", "gcc5"}, {"gcc-split5", "gcc5"}, {"gcc-split4", "gcc4"},  {"gcc-dwz", "gcc4"},
              {"gcc-no-id", NULL},  {"mixed", NULL},        {"clang5", NULL},        {"clang4", NULL},
              {"clang-lto", NULL},  {"clang-split", NULL},  {"clang-aarch64", NULL}, {"gcc-zdebug", "gcc5"}};

static char path[PATH_MAX];
static const struct module *m;

static struct symbols *open_build(const char *name)
{
    snprintf(path, sizeof path, BUILT "/%s.so", name);
    m = module_describe(name);
    return module_open(m, path, NULL);
}

START_TEST(names_and_lines_are_those_of_the_source)
{
    struct symbols *s = open_build(builds[_i].name);
    ASSERT_STACK(STACK_IN_C);
    ASSERT_STACK(STACK_IN_CXX);
    ASSERT_STACK("game::both_ways(unsigned long, char const*):200");
    ASSERT_STACK("+game::both_ways(unsigned long, char const*):200 < game::update(game::Pool const&, char const*):501");
    ASSERT_STACK("game::twice<long>(long):400");
    ASSERT_STACK("game::cloned(long, long):700");
    ASSERT_STACK("game::checked(long):800");
    ASSERT_STACK("public_name:300");
    if (strncmp(builds[_i].name, "clang", 5) == 0) {
        ASSERT_STACK("+game::each(int)::$_0::operator()(int) const:600 < game::each(int):620");
    } else {
        ASSERT_STACK("+game::each(int)::{lambda(int)#1}::operator()(int) const:600 < game::each(int):620");
        ASSERT_STACK("game::each(int)::{lambda(int)#2}::operator()(int) const:610");
    }
    ck_assert_str_eq(symbols_source(s), "debug info");
    ck_assert_pstr_eq(symbols_problem(s), NULL);
    symbols_close(s);
}
END_TEST

static void assert_same_file(const char *found, const char *expected)
{
    char real[PATH_MAX], real_found[PATH_MAX];
    ck_assert_ptr_nonnull(found);
    ck_assert_msg(found[0] == '/' && !strstr(found, "/../"), "%s is not whole and tidy", found);
    ck_assert_ptr_nonnull(realpath(expected, real));
    ck_assert_pstr_eq(realpath(found, real_found), real);
}

START_TEST(every_address_has_the_frames_that_llvm_symbolizer_finds)
{
    struct symbols *s = open_build(builds[_i].name);
    FILE *list = fopen("addresses", "w");
    ck_assert_ptr_nonnull(list);
    for (size_t i = 0; i < m->address_count; i++) fprintf(list, "0x%" PRIx64 "\n", m->addresses[i]);
    fclose(list);
    char *text = shell("env -u DEBUGINFOD_URLS " SYMBOLIZER " --functions=none -e \"$BUILT/%s.so\" < addresses",
                       builds[_i].twin ? builds[_i].twin : builds[_i].name);
    for (size_t i = 0; i < m->address_count; i++) {
        struct symbol frames[SYMBOLS_MAX_INLINE_DEPTH];
        size_t count = symbols_lookup(s, m->addresses[i], frames), depth = 0;
        for (char *line; (line = strsep(&text, "\n")) && *line; depth++) {
            const char *file = strsep(&line, ":");
            ck_assert_msg(depth < count, "%s: too few frames at %" PRIx64, path, m->addresses[i]);
            ck_assert_msg(frames[depth].line == strtoul(line, NULL, 10), "%s: line %u at %" PRIx64 ", not %s", path,
                          frames[depth].line, m->addresses[i], line);
            ck_assert(frames[depth].inlined == (depth + 1 < count));
            assert_same_file(frames[depth].file, file);
            /* No function of the fixture has code from another file. */
            assert_same_file(frames[depth].function_file, file);
        }
        ck_assert_uint_eq(count, depth);
    }
    symbols_close(s);
}
END_TEST

START_TEST(a_build_with_only_lines_takes_whole_names_from_the_symbol_table)
{
    struct symbols *s = open_build("gcc-g1");
    ASSERT_STACK("game::cloned(long, long):700");
    ASSERT_STACK("+both_ways:200 < game::update(game::Pool const&, char const*):501");
    symbols_close(s);
}
END_TEST

START_TEST(clones_and_cold_parts_in_a_symbol_table_read_as_their_function)
{
    m = module_describe("gcc5");
    shell("objcopy --strip-debug \"$BUILT/gcc5.so\" lib.so");
    struct symbols *s = module_open(m, "./lib.so", NULL);
    struct symbol frames[SYMBOLS_MAX_INLINE_DEPTH];
    ck_assert_str_eq(symbols_source(s), "symbol table");
    ck_assert_uint_eq(symbols_lookup(s, strtoull(shell("nm lib.so | grep 'checked.*[.]cold'"), NULL, 16), frames), 1);
    ck_assert_str_eq(frames[0].name, "game::checked(long)");
    ck_assert_uint_eq(symbols_lookup(s, strtoull(shell("nm lib.so | grep 'cloned.*[.]0'"), NULL, 16), frames), 1);
    ck_assert_str_eq(frames[0].name, "game::cloned(long, long)");
    ck_assert_ptr_null(frames[0].file);
    ck_assert(module_has_stack(m, s, "public_name:0"));
    symbols_close(s);
}
END_TEST

START_TEST(an_address_outside_every_export_has_no_name)
{
    m = module_describe("gcc5");
    shell("objcopy --strip-all \"$BUILT/gcc5.so\" lib.so");
    struct symbols *s = module_open(m, "./lib.so", NULL);
    struct symbol frames[SYMBOLS_MAX_INLINE_DEPTH];
    ck_assert_str_eq(symbols_source(s), "exports");
    char *text = shell("nm -S \"$BUILT/gcc5.so\" | grep from_c");
    uint64_t start = strtoull(text, &text, 16), end = start + strtoull(text, NULL, 16);
    ck_assert_uint_eq(symbols_lookup(s, end - 1, frames), 1);
    ck_assert_str_eq(frames[0].name, "from_c");
    ck_assert(symbols_lookup(s, end, frames) == 0 || strcmp(frames[0].name, "from_c") != 0);
    ck_assert_uint_eq(symbols_lookup(s, strtoull(shell("nm \"$BUILT/gcc5.so\" | grep cloned"), NULL, 16), frames), 0);
    ck_assert_uint_eq(symbols_lookup(s, UINT64_MAX, frames), 0);
    symbols_close(s);
}
END_TEST

START_TEST(a_discarded_function_lends_no_address_its_name_or_lines)
{
    enum { DISCARDED_LINE = 9000 };
    struct symbols *s = open_build(_i ? "clang-discarded" : "gcc-discarded");
    for (uint64_t address = 0; address <= m->addresses[m->address_count - 1]; address++) {
        struct symbol frames[SYMBOLS_MAX_INLINE_DEPTH];
        if (!symbols_lookup(s, address, frames)) continue;
        ck_assert_str_ne(frames[0].name, "discarded");
        ck_assert_uint_lt(frames[0].line, DISCARDED_LINE);
    }
    ASSERT_STACK(STACK_IN_C);
    ASSERT_STACK(STACK_IN_CXX);
    symbols_close(s);
}
END_TEST

START_TEST(the_c_library_has_its_public_names)
{
    static const char *const names[] = {"strdup", "fopen", "free", "pthread_create", "__libc_start_main"};
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    ck_assert_ptr_nonnull(libc);
    Dl_info info;
    ck_assert(dladdr(dlsym(libc, "strdup"), &info));
    struct symbols *s = module_open(module_describe(info.dli_fname), info.dli_fname, NULL);
    for (int i = 0; i < COUNT(names); i++) {
        struct symbol frames[SYMBOLS_MAX_INLINE_DEPTH];
        size_t count = symbols_lookup(s, (uintptr_t)dlsym(libc, names[i]) - (uintptr_t)info.dli_fbase, frames);
        ck_assert_uint_gt(count, 0);
        ck_assert_str_eq(frames[count - 1].name, names[i]);
    }
    symbols_close(s);
}
END_TEST

START_TEST(source_paths_are_whole_and_tidy)
{
    static const char *const cases[][3] = {{"/game/build", "../src/./a.c", "/game/src/a.c"},
                                           {"/game", "/usr//lib/../a.h", "/usr/a.h"},
                                           {"/", "../../a.c", "/a.c"},
                                           {"./csu", "./csu/start.c", "csu/start.c"},
                                           {"./csu", "../sysdeps/a.h", "sysdeps/a.h"},
                                           {NULL, "a/../../../b.c", "../../b.c"}};
    struct memo *memo = memo_open();
    for (int i = 0; i < COUNT(cases); i++) ck_assert_str_eq(source_path(memo, cases[i][0], cases[i][1]), cases[i][2]);
    memo_close(memo);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("symbols");
    TCase *tests = case_in_scratch_folder(suite, "lookup");
    tcase_add_loop_test(tests, names_and_lines_are_those_of_the_source, 0, COUNT(builds));
    tcase_add_loop_test(tests, every_address_has_the_frames_that_llvm_symbolizer_finds, 0, COUNT(builds));
    tcase_add_loop_test(tests, a_discarded_function_lends_no_address_its_name_or_lines, 0, 2);
    tcase_add_test(tests, a_build_with_only_lines_takes_whole_names_from_the_symbol_table);
    tcase_add_test(tests, clones_and_cold_parts_in_a_symbol_table_read_as_their_function);
    tcase_add_test(tests, an_address_outside_every_export_has_no_name);
    tcase_add_test(tests, the_c_library_has_its_public_names);
    tcase_add_test(tests, source_paths_are_whole_and_tidy);
    return suite;
}
