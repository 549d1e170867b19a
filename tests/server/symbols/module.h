/* module.h: what the symbol suites share. Facts about a file come from binutils. Failures fail the test. */
#ifndef HEAPWIRE_TESTS_SERVER_SYMBOLS_MODULE_H
#define HEAPWIRE_TESTS_SERVER_SYMBOLS_MODULE_H

#include "server/symbols/symbols.h"
#include "tests/suite.h"

#include <stdio.h>

enum { MODULE_MAX_ADDRESSES = 4096 };

/* A build of a module, as an agent would describe it. */
struct module {
    uint8_t build_id[64];
    size_t build_id_bytes;
    char build_id_text[129];
    uint64_t addresses[MODULE_MAX_ADDRESSES]; /* Every byte of every function, or the first so many. */
    size_t address_count;
};

/* Stacks that every build of the fixture has. */
#define STACK_IN_C "+inner:100 < from_c:200"
#define STACK_IN_CXX                                                                                                   \
    "+game::Pool::take(int) const:100 < +game::(anonymous namespace)::Loader::load(game::Pool const&) const:300 < "    \
    "game::update(game::Pool const&, char const*):500"

/* Describes BUILT/name.so, or name itself if it is a path. Valid until the next call. */
const struct module *module_describe(const char *name);

/* dir may be NULL. */
struct symbols *module_open(const struct module *m, const char *path, const char *dir);

/* Whether some address reads as stack: NAME:LINE for each frame, innermost first, with + before an inlined one. */
bool module_has_stack(const struct module *m, struct symbols *s, const char *stack);

/* Looks up addresses all over the module, whose frames must be well formed. Returns the size of their texts. */
size_t module_check_frames(const struct module *m, struct symbols *s);

/* Writes the bytes over the file, with up to max_count of them changed at random. */
void module_write_damaged(FILE *file, const uint8_t *bytes, size_t size_bytes, int max_count, unsigned *seed);

/* Runs a shell command that must succeed, and returns its output, which is valid until the next call. */
char *shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A case whose tests each start in an empty folder of their own. */
TCase *case_in_scratch_folder(Suite *suite, const char *name);

#endif
