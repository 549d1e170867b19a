#include "tools/analysis/compare/functions.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/intern.h"
#include "proto/base/numbers.h"
#include "proto/base/path.h"
#include "proto/base/text.h"
#include "tools/analysis/base/memory.h"

#define HEX_DIGITS "0123456789abcdef"

const Heapwire__Module *functions_find_module(const Heapwire__Session *session, const char *file_name)
{
    const Heapwire__Module *found = NULL;
    for (size_t i = 0; i < session->n_modules; i++) {
        const Heapwire__Module *module = session->modules[i];
        if (strcmp(path_file_name(module->path), file_name) != 0) continue;
        if (found && strcmp(found->build_id, module->build_id) != 0) return NULL;
        found = module;
    }
    return found;
}

bool functions_lack_names(const Heapwire__Module *module)
{
    return strcmp(module->symbols, "none") == 0 || strcmp(module->symbols, "exports") == 0;
}

static bool has_build(const Heapwire__Session *session, const char *build_id)
{
    for (size_t i = 0; *build_id && i < session->n_modules; i++)
        if (strcmp(session->modules[i]->build_id, build_id) == 0) return true;
    return false;
}

/* The length of a part of a name at `at` that tells where or how the source was built, or 0. */
static size_t unsteady_length(const char *at)
{
    static const char *const placed[] = {"(lambda at ", "(unnamed struct at ", "(unnamed class at ",
                                         "(unnamed union at ", "(unnamed enum at "};
    for (size_t i = 0; *at == '(' && i < COUNT_OF(placed); i++)
        if (text_starts_with(at, placed[i])) return strcspn(at, ")");
    if (strncmp(at, "<lambda_", 8) == 0 && strspn(at + 8, HEX_DIGITS) == 32) return 8 + 32;       /* MSVC */
    if (strncmp(at, "::h", 3) == 0 && strspn(at + 3, HEX_DIGITS) == 16 && !at[19]) return 3 + 16; /* Rust */
    return 0;
}

/* The collector has already taken off the suffixes of a compiler's clones. */
static char *steady_name(const char *name)
{
    char *steady = memory_copy(name), *end = steady;
    while (*name) {
        size_t length = strchr("(<:", *name) ? unsteady_length(name) : 0;
        *end++ = *name;
        name += length ? length : 1;
    }
    *end = '\0';
    return steady;
}

struct numberer {
    const struct compare_request *request;
    struct comparison *c;
    struct heapwire_error *err;
    struct intern module_names, keys;
    bool one_session;
};

/* Sets *index to the frame's place in the comparison's modules. */
static int note_module(struct numberer *n, enum compare_side side, const char *name, uint32_t *index)
{
    const struct source *own = n->request->sides[side].source, *other = n->request->sides[!side].source;
    const char *key = strcmp(name, own->session->program) == 0 ? "/" : name; /* The executable, under any name. */
    TRY(intern_add(&n->module_names, key, strlen(key) + 1, index, n->err));
    if (--*index == n->c->modules.count) TRY(array_push(&n->c->modules, n->err, (struct compare_module){0}));
    struct compare_module *module = &n->c->modules.items[*index];
    if (module->seen[side]) return 0;
    module->seen[side] = true;
    module->name = name;
    module->of[side] = functions_find_module(own->session, name);
    module->shared_build[side] = module->of[side] && other && has_build(other->session, module->of[side]->build_id);
    const Heapwire__Module *before = module->of[COMPARE_BEFORE], *after = module->of[COMPARE_AFTER];
    module->named_once = before && after && functions_lack_names(before) != functions_lack_names(after);
    return 0;
}

/* The caller frees it. It is empty for a frame that cannot be matched. */
static char *make_key(const struct numberer *n, enum compare_side side, const Heapwire__Frame *stack_frame,
                      const struct compare_module *module)
{
    bool is_bare_address = !*stack_frame->module && strncmp(stack_frame->name, "0x", 2) == 0;
    if (module->named_once) return memory_copy("");
    if (!is_bare_address && !stack_frame_is_unnamed(stack_frame)) return steady_name(stack_frame->name);
    if (n->one_session) return memory_copy(stack_frame->name);
    if (!module->shared_build[side]) return memory_copy("");
    return memory_format("%s%s", module->of[side]->build_id, stack_frame->name + strlen(stack_frame->module));
}

static int number_stack_frames(struct numberer *n, size_t before_count)
{
    struct comparison *c = n->c;
    uint32_t unmatched;
    TRY(intern_add(&n->keys, "", 1, &unmatched, n->err)); /* The first key, and so FUNCTION_UNMATCHED. */
    /* Each frame's number is its module's at first. */
    for (size_t i = 0; i < c->stack_frames.count; i++)
        TRY(note_module(n, i >= before_count, c->stack_frames.items[i].module, &c->functions[i]));
    for (size_t i = 0; i < c->stack_frames.count; i++) {
        struct compare_module *module = &c->modules.items[c->functions[i]];
        char *key = make_key(n, i >= before_count, &c->stack_frames.items[i], module);
        module->unmatched |= !*key;
        int rc = intern_add(&n->keys, key, strlen(key) + 1, &c->functions[i], n->err);
        free(key);
        TRY(rc);
    }
    return 0;
}

int functions_number(const struct compare_request *request, struct comparison *c, size_t before_count,
                     struct heapwire_error *err)
{
    const struct source *before = request->sides[COMPARE_BEFORE].source;
    struct numberer n = {.request = request, .c = c, .err = err};
    n.one_session = before && source_is_same(before, request->sides[COMPARE_AFTER].source);
    c->functions = memory_zeroed(c->stack_frames.count, sizeof *c->functions);
    for (size_t i = 0; !before && i < c->stack_frames.count; i++)
        c->functions[i] = FUNCTION_UNMATCHED + 1 + (uint32_t)i;
    int rc = before ? number_stack_frames(&n, before_count) : 0;
    intern_free(&n.module_names);
    intern_free(&n.keys);
    return rc;
}
