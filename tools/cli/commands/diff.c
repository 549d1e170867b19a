/* diff.c: the `diff` command. */
#include <stdlib.h>

#include "proto/base/numbers.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/compare/warnings.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/change.h"

enum { FIRST_STACKS = 5 };

static const struct option_choice sorts[] = {
    {"unfreed_bytes", COMPARE_UNFREED_BYTES},
    {"unfreed", COMPARE_UNFREED_BYTES},
    {"unfreed_count", COMPARE_UNFREED_COUNT},
    {"allocated_bytes", COMPARE_ALLOCATED_BYTES},
    {"allocated", COMPARE_ALLOCATED_BYTES},
    {"allocation_count", COMPARE_ALLOCATION_COUNT},
    {"allocs", COMPARE_ALLOCATION_COUNT},
    {"count", COMPARE_ALLOCATION_COUNT},
    {0},
};

static struct {
    char *from, *to, *at, *sort;
    struct option_number limit, depth;
    bool as_tree, invert, all;
} given;

static const struct option_spec options[] = {
    {"before-from", OPTION_TIME, &given.from, "T", .help = "Give A a range of its own, which starts at T"},
    {"before-to", OPTION_TIME, &given.to, "T", .help = "Give A a range of its own, which ends at T"},
    {"before-at", OPTION_TIME, &given.at, "T", .help = "Answer for A as if its capture had ended at T"},
    {"tree", OPTION_FLAG, &given.as_tree, .help = "Show the changes as a stack tree"},
    {"invert", OPTION_FLAG, &given.invert, .help = "A tree from the allocating function out to its callers"},
    {"sort", OPTION_TEXT, &given.sort, "COLUMN",
     .help = "The change to order by: unfreed_bytes (the default), unfreed_count, allocated_bytes or allocation_count",
     .choices = sorts},
    {"limit", OPTION_COUNT, &given.limit, "N", .help = "Show N stacks (0 for all; text has 5 by default)"},
    {"depth", OPTION_COUNT, &given.depth, "N", .help = "Show N frames of each stack, or N levels of the tree"},
    {"all", OPTION_FLAG, &given.all, .help = "Show every stack that differs, with every frame"},
    {0},
};

struct report {
    struct invocation *call;
    struct comparison comparison;
    struct merged_tree tree;
};

static size_t shown_count(const struct report *r)
{
    uint64_t limit = given.limit.given || given.all || r->call->json ? given.limit.value : FIRST_STACKS;
    return min_u64(limit ? limit : UINT64_MAX, r->comparison.differing_count);
}

static bool is_tree_truncated(const struct report *r)
{
    bool truncated = false;
    for (size_t i = 0; i < r->tree.count; i++) truncated |= r->tree.items[i].truncated;
    return truncated;
}

static void emit_report(const struct report *r)
{
    const struct comparison *c = &r->comparison;
    struct json_writer w = {.file = stdout};
    emit_object(&w, NULL);
    change_emit_allocators(&w, c);
    if (given.as_tree) {
        change_emit_tree(&w, c, &r->tree);
    } else {
        emit_array(&w, "stacks");
        for (size_t i = 0; i < shown_count(r) && !ferror(stdout); i++)
            change_emit_stack(&w, c, &c->stacks.items[i], given.depth.value);
        emit_array_end(&w);
    }
    emit_number(&w, "stack_count", c->differing_count);
    emit_bool(&w, "truncated", given.as_tree ? is_tree_truncated(r) : shown_count(r) < c->differing_count);
    change_emit_status(&w, c);
    emit_object_end(&w);
}

static void print_stacks(const struct report *r)
{
    const struct terminal *t = &r->call->out;
    const struct comparison *c = &r->comparison;
    bool stacks_shortened = false;
    size_t count = shown_count(r);
    for (size_t i = 0; i < count && !ferror(stdout); i++)
        stacks_shortened |=
            change_print_stack(t, answer_unfreed_words(r->call), c, i, stack_choose_style(given.depth, given.all));
    if (count < c->differing_count || stacks_shortened) terminal_newline(t);
    if (count < c->differing_count)
        terminal_paragraph(t, STYLE_DIM, 0,
                           "The largest %zu of %s. Add --limit N for more, --all for everything, or --tree.", count,
                           format_counted(c->differing_count, "change").text);
    if (stacks_shortened) terminal_line(t, STYLE_DIM, "Add --depth 0 for whole stacks.");
}

static void print_tree(const struct report *r)
{
    const struct terminal *t = &r->call->out;
    terminal_newline(t);
    if (change_print_tree(t, answer_unfreed_words(r->call), &r->comparison, &r->tree, given.invert, given.all)) {
        terminal_newline(t);
        terminal_paragraph(t, STYLE_DIM, 0,
                           "Folded to fit. Add --all to see every function, or --filter TEXT to narrow.");
    }
    if (is_tree_truncated(r)) terminal_line(t, STYLE_DIM, "Deeper functions are cut off by --depth.");
}

static void print_no_change(const struct terminal *t, const struct comparison *c)
{
    size_t count = 0;
    for (size_t i = 0; i < c->allocators.count; i++) count += compare_is_comparable(&c->allocators.items[i]);
    terminal_newline(t);
    if (count && c->has_noise)
        terminal_paragraph(t, STYLE_PLAIN, 0, "No stack differs by more than its noise.%s",
                           given.as_tree ? "" : " Add --tree for changes that show only in a sum of stacks.");
    else if (count == c->allocators.count)
        terminal_line(t, STYLE_GOOD, "No stack differs.");
    else
        terminal_line(t, STYLE_PLAIN, "%s",
                      count ? "No stack differs in what both sessions captured." : "Nothing can be compared.");
}

static void print_report(const struct report *r)
{
    const struct terminal *t = &r->call->out;
    const struct comparison *c = &r->comparison;
    for (int side = 0; side < COMPARE_SIDES; side++) {
        terminal_write(t, STYLE_DIM, side == COMPARE_BEFORE ? "Before: " : "After:  ");
        answer_print_scope(t, c->status[side]);
    }
    terminal_newline(t);
    if (c->stacks.count) change_print_allocators(t, answer_unfreed_words(r->call), c);
    if (!c->stacks.count) {
        terminal_paragraph(t, STYLE_PLAIN, 0, "Neither has any %sallocations%s%s.", c->has_noise ? "recorded " : "",
                           r->call->selection_options ? " that match" : "", answer_selection(r->call));
    } else if (!c->differing_count && !r->tree.count) {
        print_no_change(t, c);
    } else {
        (given.as_tree ? print_tree : print_stacks)(r);
        stack_print_symbol_advice(t, &c->stack_frames);
    }
    if (c->warnings.count) terminal_newline(t);
    for (size_t i = 0; i < c->warnings.count; i++) answer_print_warning(t, c->warnings.items[i]);
}

/* A range of A's own replaces B's as a whole: half of each would be a range that nobody asked for. */
static Heapwire__Selection selection_before(const Heapwire__Selection *after, char *from, char *to, char *at)
{
    Heapwire__Selection before = *after;
    if (from || to) {
        before.from_time = from ? from : "";
        before.to_time = to ? to : "";
    }
    if (at) before.at_time = at;
    return before;
}

static int run(struct invocation *call)
{
    struct report r = {.call = call};
    int sort = COMPARE_UNFREED_BYTES;
    TRY(option_choose("--sort", given.sort, sorts, &sort, call->err));
    given.as_tree |= given.invert;
    if (given.as_tree && given.limit.given)
        return error_set(call->err, HEAPWIRE_EINVALID, "--limit is for the list, not a tree");
    if (call->words.count == 1 && !given.from && !given.to && !given.at)
        return error_set(call->err, HEAPWIRE_EINVALID,
                         "missing argument: give two sessions, or one with --before-from, --before-to or --before-at");

    Heapwire__Selection earlier = selection_before(call->selection, given.from, given.to, given.at);
    struct source a = {0}, b = {0};
    int rc = source_open(&a, connection_ask_for_source, call, call->words.items[0], call->err);
    if (rc == 0)
        rc = source_open(&b, connection_ask_for_source, call, call->words.count == 2 ? call->words.items[1] : a.word,
                         call->err);
    struct pool_ids ids = {0};
    if (rc == 0) rc = pool_ids_follow((const struct source *[]){&a, &b}, &earlier, call->selection, &ids, call->err);
    struct compare_request what = {
        .sides = {{&a, &ids.selections[COMPARE_BEFORE], NULL}, {&b, &ids.selections[COMPARE_AFTER], NULL}},
        .sort = sort,
        .peaks = true};
    if (rc == 0) rc = compare_run(&what, &r.comparison, call->err);
    if (rc == 0) warnings_add_pool_ids(&what, &r.comparison, &ids);
    struct merged_tree_options shape = {.invert = given.invert,
                                        .depth = (uint32_t)min_u64(given.depth.value, UINT32_MAX)};
    if (rc == 0 && given.as_tree) rc = merged_tree_build(&r.comparison, shape, &r.tree, call->err);
    if (rc == 0) (call->json ? emit_report : print_report)(&r);
    free(r.tree.items);
    compare_release(&r.comparison);
    pool_ids_release(&ids);
    source_close(&b);
    source_close(&a);
    return rc;
}

const struct command command_diff = {
    .name = "diff",
    .arguments = "A [B]",
    .min_words = 1,
    .max_words = 2,
    .summary = "Show what changed from one session or range to another",
    .details = "Stacks are matched by their functions, so a rebuild or a moved line is no change. The selection is "
               "looked up in each session by itself, so a mark or frame meets its namesake. A and B are each a "
               "session's id or name, label:KEY=VALUE, latest, or the path of a session file. Without B, two ranges "
               "of A are compared.",
    .examples = "heapwire diff label:branch=main latest --from mark:level2 --to mark:level3\n"
                "heapwire diff last-week.heapwire latest --tree --allocator heap\n"
                "heapwire diff game --before-at mark:menu --at mark:menu#2",
    .options = options,
    .selection = SELECTION_WHOLE,
    .run = run,
};
