/* unfreed.c: the `unfreed` command. */
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/analysis/session/query.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/stack.h"
#include "tools/cli/write/table.h"

enum { FIRST_STACKS = 5, REPEAT_WINDOW = 8 };

static struct {
    struct option_number limit, depth;
    bool by_tag, all;
} given;

static const struct option_spec options[] = {
    {"limit", OPTION_COUNT, &given.limit, "N", .help = "Show N stacks (0 for all; text has 5 by default)"},
    {"depth", OPTION_COUNT, &given.depth, "N", .help = "Show N frames of each (0 for all; text has 8 by default)"},
    {"by-tag", OPTION_FLAG, &given.by_tag, .help = "List a stack once for each tag that it was used under"},
    {"all", OPTION_FLAG, &given.all, .help = "Show every stack, with every frame"},
    {0},
};

struct report {
    struct invocation *call;
    const Heapwire__Response *answer;
    struct stack_frames stack_frames;
    struct stack_style style;
};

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
    static const struct table_column columns[] = {
        {"ALLOCATOR", TABLE_SHRINKS, 0},
        {"UNFREED", TABLE_RIGHT, 0},
        {"IN BYTES", TABLE_RIGHT, 1},
        {"UNFREED #", TABLE_RIGHT, 2},
        {"ALLOCATED", TABLE_RIGHT, 4},
        {"ALLOCS", TABLE_RIGHT, 3},
        {0},
    };
    struct table table = table_begin(&r->call->out, columns, 0);
    for (size_t i = 0; i < r->answer->n_allocators; i++) {
        const Heapwire__AllocatorTotals *a = r->answer->allocators[i];
        const Heapwire__Totals *totals = query_totals(a->totals);
        table_take(&table, STYLE_PLAIN, format_allocator(a->allocator, a->name));
        table_add(&table, totals->unfreed_bytes ? STYLE_UNFREED : STYLE_DIM, format_size(totals->unfreed_bytes).text);
        table_add(&table, STYLE_PLAIN, format_count(totals->unfreed_bytes).text);
        table_add(&table, STYLE_PLAIN, format_count(totals->unfreed_count).text);
        table_add(&table, STYLE_PLAIN, format_size(totals->allocated_bytes).text);
        table_add(&table, STYLE_PLAIN, format_count(totals->allocation_count).text);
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
    const char *name = "";
    for (size_t i = 0; i < r->answer->n_allocators; i++)
        if (strcmp(r->answer->allocators[i]->allocator, s->allocator) == 0) name = r->answer->allocators[i]->name;

    stack_print_rank(t, index, s->allocator, name, 56);
    terminal_write(t, STYLE_UNFREED, format_size(totals->unfreed_bytes).text);
    terminal_line(t, STYLE_PLAIN, " unfreed in %s of %s", format_count(totals->unfreed_count).text,
                  format_counted(totals->allocation_count, "allocation").text);

    if (*s->tag) {
        terminal_write(t, STYLE_DIM, "    tag ");
        terminal_paragraph(t, STYLE_PLAIN, 8, "%s", s->tag);
    }
    size_t earlier = earlier_same_stack(r->answer, index);
    if (earlier) terminal_line(t, STYLE_DIM, "    the same stack as #%zu", earlier);
    return !earlier && stack_print(t, &r->stack_frames, (struct stack){s->stack, s->n_stack}, 4, r->style);
}

static void print_report(const struct report *r)
{
    const struct terminal *t = &r->call->out;
    const Heapwire__Response *answer = r->answer;
    const Heapwire__Status *status = answer->status;
    answer_print_heading(t, status);
    bool any = false;
    for (size_t i = 0; i < answer->n_allocators; i++)
        any |= query_totals(answer->allocators[i]->totals)->allocation_count != 0;
    if (!any) {
        answer_print_empty(r->call, status, "allocations");
        answer_print_warnings(t, status);
        return;
    }
    print_allocators(r);
    bool stacks_shortened = false;
    for (size_t i = 0; i < answer->n_stacks && !ferror(stdout); i++) stacks_shortened |= print_stack(r, i);

    bool stacks_left_out = status->total_count > answer->n_stacks;
    if (!answer->n_stacks || stacks_left_out || stacks_shortened) terminal_newline(t);
    if (!answer->n_stacks) terminal_line(t, STYLE_GOOD, "No bytes are unfreed.");
    if (stacks_left_out)
        terminal_paragraph(t, STYLE_DIM, 0, "The largest %zu of %s. Add --limit N for more, or --all for everything.",
                           answer->n_stacks, format_counted(status->total_count, "stack").text);
    if (stacks_shortened) terminal_line(t, STYLE_DIM, "Add --depth 0 for whole stacks.");
    stack_print_symbol_advice(t, &r->stack_frames);
    answer_print_warnings(t, status);
}

static int run(struct invocation *call)
{
    Heapwire__UnfreedQuery query = HEAPWIRE__UNFREED_QUERY__INIT;
    query.limit = given.limit.given || given.all || call->json ? given.limit.value : FIRST_STACKS;
    query.by_tag = given.by_tag;
    struct report r = {.call = call, .style = stack_choose_style(given.depth, given.all || call->json)};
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
    .examples = "heapwire unfreed --from 10s --to 25s\nheapwire unfreed game --allocator heap --at peak",
    .options = options,
    .selection = SELECTION_WHOLE,
    .run = run,
};
