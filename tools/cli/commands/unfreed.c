/* unfreed.c: the `unfreed` command. */
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/analysis/session/query.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/output/stack.h"
#include "tools/cli/output/tree_columns.h"
#include "tools/cli/write/table.h"

enum { FIRST_STACKS = 5, FIRST_MODULES = 15, REPEAT_WINDOW = 8 };

static struct {
    char *sort;
    struct option_number limit, depth;
    bool by_tag, by_module, all;
} given;

static const struct option_spec options[] = {
    {"limit", OPTION_COUNT, &given.limit, "N", .help = "Show N stacks (0 for all; text has 5 by default)"},
    {"depth", OPTION_COUNT, &given.depth, "N", .help = "Show N frames of each (0 for all; text has 8 by default)"},
    {"by-tag", OPTION_FLAG, &given.by_tag, .help = "List a stack once for each tag that it was used under"},
    {"by-module", OPTION_FLAG, &given.by_module, .help = "List the modules that allocated, instead of stacks"},
    {"sort", OPTION_TEXT, &given.sort, "COLUMN",
     .help =
         "Largest first by unfreed_bytes (the default), unfreed_count, allocated_bytes or allocation_count; or by name",
     .choices = tree_columns_of_allocations},
    {"all", OPTION_FLAG, &given.all, .help = "Show every stack, with every frame"},
    {0},
};

struct report {
    struct invocation *call;
    const Heapwire__Response *answer;
    struct stack_frames stack_frames;
    struct stack_style style;
    struct answer_words unfreed;
    int sort;
};

static const char *module_name(const struct report *r, const Heapwire__StackTotals *s)
{
    return s->n_stack ? stack_frames_get(&r->stack_frames, s->stack[0])->name : "";
}

static const char *allocator_name(const struct report *r, const Heapwire__StackTotals *s)
{
    for (size_t i = 0; i < r->answer->n_allocators; i++)
        if (strcmp(r->answer->allocators[i]->allocator, s->allocator) == 0) return r->answer->allocators[i]->name;
    return "";
}

static void emit_report(const struct report *r)
{
    const Heapwire__Response *answer = r->answer;
    struct json_writer w = {.file = stdout};
    emit_object(&w, NULL);
    answer_emit_allocators(&w, answer->allocators, answer->n_allocators);
    emit_array(&w, "stacks");
    for (size_t i = 0; i < answer->n_stacks && !ferror(stdout); i++) {
        const Heapwire__StackTotals *s = answer->stacks[i];
        emit_object(&w, NULL);
        emit_string(&w, "allocator", s->allocator);
        if (given.by_tag) emit_known_string(&w, "tag", s->tag);
        if (given.by_module) emit_string(&w, "module", module_name(r, s));
        stack_emit(&w, &r->stack_frames, stack_innermost((struct stack){s->stack, s->n_stack}, r->style.max_depth));
        answer_emit_totals(&w, s->totals);
        emit_object_end(&w);
    }
    emit_array_end(&w);
    emit_number(&w, "stack_count", answer->status->total_count);
    answer_emit_status(&w, answer->status);
    emit_object_end(&w);
}

static void print_allocators(const struct report *r)
{
    const struct table_column columns[] = {
        {"ALLOCATOR", TABLE_SHRINKS, 0},
        {r->unfreed.heading, TABLE_RIGHT, 0},
        ESTIMATE_ERROR_COLUMN(0),
        {"IN BYTES", TABLE_RIGHT, 1},
        {r->unfreed.count_heading, TABLE_RIGHT, 2},
        {"ALLOCATED", TABLE_RIGHT, 4},
        ESTIMATE_ERROR_COLUMN(5),
        {"ALLOCS", TABLE_RIGHT, 3},
        {0},
    };
    struct table table = table_begin(&r->call->out, columns, 0);
    for (size_t i = 0; i < r->answer->n_allocators; i++) {
        const Heapwire__AllocatorTotals *a = r->answer->allocators[i];
        const Heapwire__Totals *totals = query_totals(a->totals);
        table_take(&table, STYLE_PLAIN, format_allocator(a->allocator, a->name));
        estimate_add_size(&table, totals->unfreed_bytes ? STYLE_UNFREED : STYLE_DIM, totals->unfreed_bytes,
                          totals->unfreed_bytes_error);
        estimate_add_count(&table, STYLE_PLAIN, totals->unfreed_bytes, totals->unfreed_bytes_error);
        estimate_add_count(&table, STYLE_PLAIN, totals->unfreed_count, totals->unfreed_count_error);
        estimate_add_size(&table, STYLE_PLAIN, totals->allocated_bytes, totals->allocated_bytes_error);
        estimate_add_count(&table, STYLE_PLAIN, totals->allocation_count, totals->allocation_count_error);
    }
    table_flush(&table);
}

/* One call often allocates in both `virtual` and `reserved`. Returns the number of the earlier entry, or 0. */
static size_t earlier_same_stack(const Heapwire__Response *answer, size_t index)
{
    const Heapwire__StackTotals *s = answer->stacks[index];
    for (size_t i = index > REPEAT_WINDOW ? index - REPEAT_WINDOW : 0; i < index && s->n_stack; i++) {
        const Heapwire__StackTotals *other = answer->stacks[i];
        if (other->n_stack == s->n_stack && memcmp(other->stack, s->stack, s->n_stack * sizeof *s->stack) == 0)
            return i + 1;
    }
    return 0;
}

/* Returns whether frames were left out. */
static bool print_stack(const struct report *r, size_t index)
{
    const struct terminal *t = &r->call->out;
    const Heapwire__StackTotals *s = r->answer->stacks[index];
    const Heapwire__Totals *totals = query_totals(s->totals);
    stack_print_rank(t, index, s->allocator, allocator_name(r, s), r->sort == TREE_ALLOCATED_BYTES ? 68 : 56);
    terminal_write(t, STYLE_UNFREED, estimate_size(t, totals->unfreed_bytes, totals->unfreed_bytes_error).text);
    terminal_print(
        t, STYLE_PLAIN, " %s in %s of %s", r->unfreed.word,
        format_estimate(format_count(totals->unfreed_count), totals->unfreed_count_error).text,
        format_estimate(format_counted(totals->allocation_count, "allocation"), totals->allocation_count_error).text);
    if (r->sort == TREE_ALLOCATED_BYTES)
        terminal_print(t, STYLE_PLAIN, " (%s)",
                       estimate_size(t, totals->allocated_bytes, totals->allocated_bytes_error).text);
    terminal_newline(t);

    if (*s->tag) {
        terminal_write(t, STYLE_DIM, "    tag ");
        terminal_paragraph(t, STYLE_PLAIN, 8, "%s", s->tag);
    }
    size_t earlier = earlier_same_stack(r->answer, index);
    if (earlier) terminal_line(t, STYLE_DIM, "    the same stack as #%zu", earlier);
    return !earlier && stack_print(t, &r->stack_frames, (struct stack){s->stack, s->n_stack}, 4, r->style);
}

static void print_modules(const struct report *r)
{
    const struct table_column columns[] = {
        {r->unfreed.heading, TABLE_RIGHT, 0},
        ESTIMATE_ERROR_COLUMN(0),
        {r->unfreed.count_heading, TABLE_RIGHT, 3},
        {"ALLOCATED", TABLE_RIGHT, 1},
        ESTIMATE_ERROR_COLUMN(4),
        {"ALLOCS", TABLE_RIGHT, 2},
        {"ALLOCATOR", TABLE_SHRINKS, 0},
        {"MODULE", TABLE_SHRINKS, 0},
        {"TAG", TABLE_SHRINKS, 0},
        {0},
    };
    terminal_newline(&r->call->out);
    struct table table = table_begin(&r->call->out, columns, 0);
    for (size_t i = 0; i < r->answer->n_stacks; i++) {
        const Heapwire__StackTotals *s = r->answer->stacks[i];
        const Heapwire__Totals *totals = query_totals(s->totals);
        estimate_add_size(&table, STYLE_UNFREED, totals->unfreed_bytes, totals->unfreed_bytes_error);
        estimate_add_count(&table, STYLE_PLAIN, totals->unfreed_count, totals->unfreed_count_error);
        estimate_add_size(&table, STYLE_PLAIN, totals->allocated_bytes, totals->allocated_bytes_error);
        estimate_add_count(&table, STYLE_PLAIN, totals->allocation_count, totals->allocation_count_error);
        table_take(&table, STYLE_PLAIN, format_allocator(s->allocator, allocator_name(r, s)));
        table_add(&table, STYLE_BOLD, module_name(r, s));
        table_add(&table, STYLE_PLAIN, s->tag);
    }
    table_flush(&table);
}

static void print_report(const struct report *r)
{
    const struct terminal *t = &r->call->out;
    const Heapwire__Response *answer = r->answer;
    const Heapwire__Status *status = answer->status;
    answer_print_heading(t, status);
    bool any = false;
    for (size_t i = 0; i < answer->n_allocators; i++) {
        const Heapwire__Totals *totals = query_totals(answer->allocators[i]->totals);
        any |= totals->allocation_count || totals->allocation_count_error;
    }
    if (!any) {
        answer_print_empty(r->call, status, "allocations");
        answer_print_warnings(t, status);
        return;
    }
    print_allocators(r);
    bool stacks_shortened = false;
    if (given.by_module && answer->n_stacks) print_modules(r);
    for (size_t i = 0; !given.by_module && i < answer->n_stacks && !ferror(stdout); i++)
        stacks_shortened |= print_stack(r, i);

    bool stacks_left_out = status->total_count > answer->n_stacks;
    if (!answer->n_stacks || stacks_left_out || stacks_shortened) terminal_newline(t);
    if (!answer->n_stacks && status->sample_bytes)
        terminal_line(t, STYLE_PLAIN, "No recorded bytes are %s.", r->unfreed.word);
    else if (!answer->n_stacks)
        terminal_line(t, STYLE_GOOD, "No bytes are %s.", r->unfreed.word);
    if (stacks_left_out)
        terminal_paragraph(t, STYLE_DIM, 0, "The %s %zu of %s. Add --limit N for more, or --all for everything.",
                           r->sort == TREE_COLUMN_NAME ? "first" : "largest", answer->n_stacks,
                           format_counted(status->total_count, given.by_module ? "row" : "stack").text);
    if (stacks_shortened) terminal_line(t, STYLE_DIM, "Add --depth 0 for whole stacks.");
    stack_print_symbol_advice(t, &r->stack_frames);
    answer_print_warnings(t, status);
}

static int run(struct invocation *call)
{
    Heapwire__UnfreedQuery query = HEAPWIRE__UNFREED_QUERY__INIT;
    query.limit = given.limit.given || given.all || call->json ? given.limit.value
                  : given.by_module                            ? FIRST_MODULES
                                                               : FIRST_STACKS;
    query.by_module = given.by_module;
    query.by_tag = given.by_tag;
    struct report r = {.call = call,
                       .style = stack_choose_style(given.depth, given.all || call->json),
                       .unfreed = answer_unfreed_words(call),
                       .sort = TREE_UNFREED_BYTES};
    TRY(option_choose("--sort", given.sort, tree_columns_of_allocations, &r.sort, call->err));
    query.sort = tree_columns_sort(r.sort);
    TRY(connection_ask_range(call, &query.base, &r.answer));
    stack_frames_add(&r.stack_frames, r.answer);
    (call->json ? emit_report : print_report)(&r);
    stack_frames_release(&r.stack_frames);
    return 0;
}

const struct command command_unfreed = {
    .name = "unfreed",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Show the stacks with the most unfreed bytes",
    .details = "Totals per allocator come first. Allocators overlap, since a pool lives in a heap block that lives in "
               "pages, so do not add them up.",
    .examples = "heapwire unfreed --from 10s --to 25s\nheapwire unfreed game --allocator heap --at peak\n"
                "heapwire unfreed --by-module --sort unfreed_count",
    .options = options,
    .selection = SELECTION_WHOLE,
    .run = run,
};
