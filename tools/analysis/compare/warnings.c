#include "tools/analysis/compare/warnings.h"

#include "proto/base/error.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/compare/allocators.h"
#include "tools/analysis/compare/functions.h"

enum { MAX_NAMED_MODULES = 5 };

const char *caveats_label(const struct compare_request *request, enum compare_side side)
{
    const struct source *before = request->sides[COMPARE_BEFORE].source;
    if (request->sides[side].label) return request->sides[side].label;
    if (!before || source_is_same(before, request->sides[COMPARE_AFTER].source)) return "";
    return side == COMPARE_BEFORE ? "before" : "after";
}

/* Takes the text. */
static int warn(struct comparison *c, char *text, struct heapwire_error *err)
{
    bool known = false;
    for (size_t i = 0; i < c->warnings.count; i++) known |= strcmp(c->warnings.items[i], text) == 0;
    int rc = known ? 0 : array_push(&c->warnings, err, text);
    if (known || rc < 0) free(text);
    return rc;
}

int caveats_add_absent(const struct compare_request *request, struct comparison *c, enum compare_side side,
                       const char *names, struct heapwire_error *err)
{
    const char *label = caveats_label(request, side);
    return warn(
        c, memory_format("%s%sthe session has no %s, so that counts as empty", label, *label ? ": " : "", names), err);
}

static int warn_of_side(const struct compare_request *request, struct comparison *c, enum compare_side side,
                        struct heapwire_error *err)
{
    const char *name = caveats_label(request, side), *colon = *name ? ": " : "";
    const Heapwire__Status *status = c->status[side];
    for (size_t i = 0; i < status->n_warnings; i++)
        TRY(warn(c, memory_format("%s%s%s", name, colon, status->warnings[i]), err));
    return 0;
}

/* The caller frees it. NULL if the module needs no warning. */
static char *module_warning(const struct compare_module *m)
{
    const Heapwire__Module *before = m->of[COMPARE_BEFORE], *after = m->of[COMPARE_AFTER];
    if (m->named_once)
        return memory_format("the frames in %s are unmatched, because only the %s session has its symbols: stacks that "
                             "differ only there count as one",
                             m->name, functions_lack_names(before) ? "second" : "first");
    if (m->unmatched)
        return memory_format("frames without symbols in %s are unmatched, because no build id shows it to be the same "
                             "code in both sessions: stacks that differ only there count as one",
                             *m->name ? m->name : "generated code");
    if (!before || !after || functions_lack_names(before) || strcmp(before->symbols, after->symbols) == 0) return NULL;
    return memory_format("only the %s session has debug info for %s, so a stack with inlined functions there is "
                         "unmatched, and shows both as gone and as new",
                         strcmp(before->symbols, "debug info") == 0 ? "first" : "second", m->name);
}

static int warn_of_modules(struct comparison *c, struct heapwire_error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < c->modules.count; i++) {
        char *text = module_warning(&c->modules.items[i]);
        if (text && count++ < MAX_NAMED_MODULES)
            TRY(warn(c, text, err));
        else
            free(text);
    }
    if (count <= MAX_NAMED_MODULES) return 0;
    return warn(c, memory_format("frames are unmatched in %zu modules in all", count), err);
}

static int warn_of_uncaptured(const struct compare_request *request, struct comparison *c, enum compare_side side,
                              struct heapwire_error *err)
{
    uint32_t kinds = 0;
    for (size_t i = 0; i < c->allocators.count; i++)
        if (c->allocators.items[i].not_captured[side])
            kinds |= allocators_capture_kind(c->allocators.items[i].allocator);
    if (!kinds) return 0;
    const char *label = caveats_label(request, side);
    return warn(
        c,
        memory_format("%s%snot captured, and so not compared: %s", label, *label ? ": " : "", format_kinds(kinds).text),
        err);
}

static bool has_name(const Heapwire__Session *session, const char *name)
{
    for (size_t i = 0; i < session->n_allocators; i++)
        if (strcmp(session->allocators[i]->name, name) == 0) return true;
    return false;
}

char *caveats_of_renumbering(const struct source *const sources[COMPARE_SIDES], const struct compare_allocator *row)
{
    if (!row->ids[COMPARE_BEFORE] || !row->ids[COMPARE_AFTER]) return NULL;
    const Heapwire__AllocatorSummary *before = source_allocator(sources[COMPARE_BEFORE], row->ids[COMPARE_BEFORE]);
    const Heapwire__AllocatorSummary *after = source_allocator(sources[COMPARE_AFTER], row->ids[COMPARE_AFTER]);
    if (!before || !after || strcmp(before->name, after->name) == 0) return NULL;
    if (!has_name(sources[COMPARE_BEFORE]->session, after->name) &&
        !has_name(sources[COMPARE_AFTER]->session, before->name))
        return NULL;
    return memory_format("%s is '%s' before and '%s' after, which are two allocators: select one by its name",
                         row->allocator, before->name, after->name);
}

int caveats_add_pool_ids(const struct compare_request *request, struct comparison *c, const struct pool_ids *ids,
                         struct heapwire_error *err)
{
    for (int side = 0; side < COMPARE_SIDES; side++) {
        const char *label = caveats_label(request, side);
        if (ids->lacking[side])
            TRY(warn(c,
                     memory_format("%s%s%s has no allocations in this session, so its peak is the start", label,
                                   *label ? ": " : "", ids->lacking[side]),
                     err));
    }
    const struct source *sources[COMPARE_SIDES] = {request->sides[COMPARE_BEFORE].source,
                                                   request->sides[COMPARE_AFTER].source};
    if (!ids->shared || !sources[COMPARE_BEFORE]) return 0;
    struct compare_allocator shared = {.allocator = ids->shared, .ids = {ids->shared, ids->shared}};
    char *text = caveats_of_renumbering(sources, &shared);
    return text ? warn(c, text, err) : 0;
}

int caveats_add(const struct compare_request *request, struct comparison *c, struct heapwire_error *err)
{
    for (int side = 0; side < COMPARE_SIDES; side++)
        if (c->status[side]) TRY(warn_of_side(request, c, side, err));
    if (!c->status[COMPARE_BEFORE]) return 0;
    const Heapwire__Session *before = request->sides[COMPARE_BEFORE].source->session;
    const Heapwire__Session *after = request->sides[COMPARE_AFTER].source->session;
    for (int side = 0; side < COMPARE_SIDES; side++) TRY(warn_of_uncaptured(request, c, side, err));
    if (before->kinds != after->kinds)
        TRY(warn(c,
                 memory_format("the sessions captured different things: %s before, and %s after",
                               format_kinds(before->kinds).text, format_kinds(after->kinds).text),
                 err));
    const struct source *sources[COMPARE_SIDES] = {request->sides[COMPARE_BEFORE].source,
                                                   request->sides[COMPARE_AFTER].source};
    for (size_t i = 0; i < c->allocators.count; i++) {
        char *text = caveats_of_renumbering(sources, &c->allocators.items[i]);
        if (text) TRY(warn(c, text, err));
    }
    return warn_of_modules(c, err);
}
