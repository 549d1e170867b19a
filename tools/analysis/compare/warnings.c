#include "tools/analysis/compare/warnings.h"

#include <stdlib.h>
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/analysis/compare/allocators.h"
#include "tools/analysis/compare/functions.h"

enum { MAX_NAMED_MODULES = 5 };

const char *warnings_label(const struct compare_request *request, enum compare_side side)
{
    const struct source *before = request->sides[COMPARE_BEFORE].source;
    if (request->sides[side].label) return request->sides[side].label;
    if (!before || source_is_same(before, request->sides[COMPARE_AFTER].source)) return "";
    return side == COMPARE_BEFORE ? "before" : "after";
}

/* Takes the text. */
static void warn_of_side(const struct compare_request *request, struct comparison *c, enum compare_side side,
                         char *text)
{
    const char *label = warnings_label(request, side);
    sentences_add(&c->warnings, "%s%s%s", label, *label ? ": " : "", text);
    free(text);
}

void warnings_add_missing_names(const struct compare_request *request, struct comparison *c, enum compare_side side,
                                const char *names)
{
    warn_of_side(request, c, side, memory_format("the session has no %s, so that counts as empty", names));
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

static void warn_of_modules(struct comparison *c)
{
    size_t count = 0;
    for (size_t i = 0; i < c->modules.count; i++) {
        char *text = module_warning(&c->modules.items[i]);
        if (text && count++ < MAX_NAMED_MODULES) sentences_add(&c->warnings, "%s", text);
        free(text);
    }
    if (count > MAX_NAMED_MODULES) sentences_add(&c->warnings, "frames are unmatched in %zu modules in all", count);
}

static void warn_of_uncaptured(const struct compare_request *request, struct comparison *c, enum compare_side side)
{
    uint32_t kinds = 0;
    for (size_t i = 0; i < c->allocators.count; i++)
        if (c->allocators.items[i].not_captured[side])
            kinds |= allocators_capture_kind(c->allocators.items[i].allocator);
    if (kinds)
        warn_of_side(request, c, side,
                     memory_format("not captured, and so not compared: %s", format_kinds(kinds).text));
}

static bool has_name(const Heapwire__Session *session, const char *name)
{
    for (size_t i = 0; i < session->n_allocators; i++)
        if (strcmp(session->allocators[i]->name, name) == 0) return true;
    return false;
}

char *warnings_of_renumbering(const struct source *const sources[COMPARE_SIDES], const struct compare_allocator *row)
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

static void warn_of_renumbering(const struct compare_request *request, struct comparison *c,
                                const struct compare_allocator *row)
{
    const struct source *sources[COMPARE_SIDES] = {request->sides[COMPARE_BEFORE].source,
                                                   request->sides[COMPARE_AFTER].source};
    char *text = warnings_of_renumbering(sources, row);
    if (text) sentences_add(&c->warnings, "%s", text);
    free(text);
}

void warnings_add_pool_ids(const struct compare_request *request, struct comparison *c, const struct pool_ids *ids)
{
    for (int side = 0; side < COMPARE_SIDES; side++)
        if (ids->lacking[side])
            warn_of_side(
                request, c, side,
                memory_format("%s has no allocations in this session, so its peak is the start", ids->lacking[side]));
    struct compare_allocator shared = {.allocator = ids->shared, .ids = {ids->shared, ids->shared}};
    if (ids->shared && request->sides[COMPARE_BEFORE].source) warn_of_renumbering(request, c, &shared);
}

void warnings_add(const struct compare_request *request, struct comparison *c)
{
    for (int side = 0; side < COMPARE_SIDES; side++)
        for (size_t i = 0; c->status[side] && i < c->status[side]->n_warnings; i++)
            warn_of_side(request, c, side, memory_copy(c->status[side]->warnings[i]));
    if (!c->status[COMPARE_BEFORE]) return;

    uint32_t before = request->sides[COMPARE_BEFORE].source->session->kinds;
    uint32_t after = request->sides[COMPARE_AFTER].source->session->kinds;
    for (int side = 0; side < COMPARE_SIDES; side++) warn_of_uncaptured(request, c, side);
    if (before != after)
        sentences_add(&c->warnings, "the sessions captured different things: %s before, and %s after",
                      format_kinds(before).text, format_kinds(after).text);
    for (size_t i = 0; i < c->allocators.count; i++) warn_of_renumbering(request, c, &c->allocators.items[i]);
    warn_of_modules(c);
    if (c->has_noise)
        sentences_add(&c->warnings, "a change in the heap counts only if it is larger than sampling can explain, so a "
                                    "small one may go unseen");
}
