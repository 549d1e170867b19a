/* Where identical functions are folded into one, a frame's name and line must be of the same one. */
#include "tests/server/symbols/module.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define LLD " -ffunction-sections -fuse-ld=lld -Wl,--icf=all"
#define GOLD " -ffunction-sections -fuse-ld=gold -Wl,--icf=all"

static const struct {
    const char *command;
    bool has_entries; /* The debug info lists every function, so it can tell whose lines are whose. */
} builds[] = {{"gcc -g" LLD, true},
              {"gcc -g -fno-ipa-icf" GOLD, true},
              {"gcc -g -x c++ -gsplit-dwarf" LLD, true},
              {"gcc -g1 -x c++" LLD, true},
              {"gcc -g1 -x c++", true},
              {"clang -g" LLD, true},
              {"clang -g -x c++" GOLD, true},
              {"clang -gline-tables-only -x c++" LLD, false}};

START_TEST(a_frame_has_the_lines_of_the_function_that_it_names)
{
    shell("%s -O2 -fPIC -fno-semantic-interposition -fvisibility=protected -shared -nostdlib '" SOURCES
          "/twins.c' -o lib.so",
          builds[_i].command);
    ck_assert_str_ne(shell("nm lib.so | grep -i ' t ' | cut -d' ' -f1 | sort | uniq -d"), "");
    const struct module *m = module_describe("./lib.so");
    struct symbols *s = module_open(m, "./lib.so", NULL);
    size_t lined_count = 0;
    for (size_t i = 0; i < m->address_count; i++) {
        struct symbol frames[SYMBOLS_MAX_INLINE_DEPTH];
        size_t count = symbols_lookup(s, m->addresses[i], frames);
        ck_assert_uint_gt(count, 0);
        lined_count += frames[0].line != 0;
        for (const struct symbol *f = frames; f < frames + count; f++)
            ck_assert_msg(!f->line || f->line / 100 == strtoul(f->name + 1, NULL, 10), "%s: %s has line %u at %" PRIx64,
                          builds[_i].command, f->name, f->line, m->addresses[i]);
    }
    ck_assert_uint_ge(lined_count, builds[_i].has_entries ? m->address_count : m->address_count / 2);
    symbols_close(s);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("symbols");
    TCase *tests = case_in_scratch_folder(suite, "folded");
    tcase_add_loop_test(tests, a_frame_has_the_lines_of_the_function_that_it_names, 0, COUNT(builds));
    return suite;
}
