/* tags.c: the `tags` command. */
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/analysis/session/query.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/write/table.h"

enum { FIRST_TAGS = 15 };

#define SORT(name) HEAPWIRE__TAGS_QUERY__SORT__SORT_##name
static const struct option_choice sorts[] = {
    {"unfreed_bytes", SORT(UNFREED_BYTES)},  {"unfreed", SORT(UNFREED_BYTES)},
    {"unfreed_count", SORT(UNFREED_COUNT)},  {"allocated_bytes", SORT(ALLOCATED_BYTES)},
    {"allocated", SORT(ALLOCATED_BYTES)},    {"allocation_count", SORT(ALLOCATION_COUNT)},
    {"allocations", SORT(ALLOCATION_COUNT)}, {"allocs", SORT(ALLOCATION_COUNT)},
    {"count", SORT(ALLOCATION_COUNT)},       {0},
};

static struct {
    char *sort;
    struct option_number depth, limit;
    bool all;
} given;

static const struct option_spec options[] = {
    {"sort", OPTION_TEXT, &given.sort, "COLUMN",
     .help = "Largest first by unfreed_bytes (the default), unfreed_count, allocated_bytes or allocation_count",
     .choices = sorts},
    {"depth", OPTION_COUNT, &given.depth, "N", .help = "Keep N levels of tags"},
    {"limit", OPTION_COUNT, &given.limit, "N",
     .help = "Show N tags of each allocator (0 for all; text has 15 by default)"},
    {"all", OPTION_FLAG, &given.all, .help = "Show every tag"},
    {0},
};

static void emit_answer(const Heapwire__Response *answer)
{
    struct json_writer w = {.file = stdout};
    emit_object(&w, NULL);
    emit_array(&w, "tags");
    for (size_t i = 0; i < answer->n_tags && !ferror(stdout); i++) {
        emit_object(&w, NULL);
        emit_string(&w, "tag", answer->tags[i]->tag);
        emit_string(&w, "allocator", answer->tags[i]->allocator);
        answer_emit_totals(&w, answer->tags[i]->totals);
        emit_object_end(&w);
    }
    emit_array_end(&w);
    answer_emit_allocators(&w, answer->allocators, answer->n_allocators);
    emit_number(&w, "tag_count", answer->status->total_count);
    answer_emit_status(&w, answer->status);
    emit_object_end(&w);
}

static void add_row(struct table *table, enum style style, char *label, const Heapwire__Totals *totals)
{
    estimate_add_size(table, totals->unfreed_bytes ? STYLE_UNFREED : STYLE_DIM, totals->unfreed_bytes,
                      totals->unfreed_bytes_error);
    estimate_add_count(table, STYLE_PLAIN, totals->unfreed_count, totals->unfreed_count_error);
    estimate_add_size(table, STYLE_PLAIN, totals->allocated_bytes, totals->allocated_bytes_error);
    estimate_add_count(table, STYLE_PLAIN, totals->allocation_count, totals->allocation_count_error);
    table_take(table, style, label);
}

/* Takes the allocator's tags from *next on. */
static void add_allocator(struct table *table, const Heapwire__Response *answer, const Heapwire__AllocatorTotals *a,
                          size_t *next)
{
    Heapwire__Totals rest = *query_totals(a->totals); /* It keeps the errors of the whole, which are no smaller. */
    size_t first = *next;
    for (; *next < answer->n_tags && strcmp(answer->tags[*next]->allocator, a->allocator) == 0; ++*next) {
        const Heapwire__TagTotals *tag = answer->tags[*next];
        const Heapwire__Totals *totals = query_totals(tag->totals);
        if (*next == first) add_row(table, STYLE_BOLD, format_allocator(a->allocator, a->name), &rest);
        add_row(table, STYLE_PLAIN, memory_format("  %s", tag->tag), totals);
        if (strchr(tag->tag, '/')) continue;
        rest.unfreed_bytes -= totals->unfreed_bytes;
        rest.unfreed_count -= totals->unfreed_count;
        rest.allocated_bytes -= totals->allocated_bytes;
        rest.allocation_count -= totals->allocation_count;
    }
    bool is_whole = answer->n_tags == answer->status->total_count;
    if (*next > first && rest.allocation_count)
        add_row(table, STYLE_DIM, memory_copy(is_whole ? "  (no tag)" : "  (other tags, or none)"), &rest);
}

/* Follows the largest tags down, in the allocator whose first one has the most unfreed. */
static void print_next(struct invocation *call, const Heapwire__Response *answer)
{
    size_t top = 0;
    for (size_t i = 1; i < answer->n_tags; i++) {
        const Heapwire__TagTotals *other = answer->tags[i];
        if (strcmp(other->allocator, answer->tags[i - 1]->allocator) != 0 &&
            strcmp(other->allocator, "reserved") != 0 &&
            query_totals(other->totals)->unfreed_bytes > query_totals(answer->tags[top]->totals)->unfreed_bytes)
            top = i;
    }
    const Heapwire__TagTotals *tag = answer->tags[top];
    for (size_t i = top + 1; i < answer->n_tags; i++) {
        size_t length = strlen(tag->tag);
        if (strncmp(answer->tags[i]->tag, tag->tag, length) != 0 || answer->tags[i]->tag[length] != '/') break;
        tag = answer->tags[i];
    }
    char *rest = memory_copy(answer_selection(call));
    if (!call->selection->n_tags)
        memory_append(&rest, " --tag %s", (char *)invocation_keep(call, format_shell_word(tag->tag)));
    const char *command = answer_command(call, "tree", answer->status->session_id, invocation_keep(call, rest));
    answer_print_next(&call->out, "A tag's stacks:", command);
}

static void print_answer(struct invocation *call, const Heapwire__Response *answer)
{
    const struct answer_words unfreed = answer_unfreed_words(call);
    const struct table_column columns[] = {
        {unfreed.heading, TABLE_RIGHT, 0},
        ESTIMATE_ERROR_COLUMN(0),
        {unfreed.count_heading, TABLE_RIGHT, 3},
        {"ALLOCATED", TABLE_RIGHT, 1},
        ESTIMATE_ERROR_COLUMN(4),
        {"ALLOCS", TABLE_RIGHT, 2},
        {"ALLOCATOR AND TAG", TABLE_SHRINKS, 0},
        {0},
    };
    const struct terminal *t = &call->out;
    const Heapwire__Status *status = answer->status;
    answer_print_heading(t, status);
    if (!answer->n_tags) {
        if (call->selection_options)
            answer_print_empty(call, status, "tagged allocations");
        else
            terminal_paragraph(t, STYLE_PLAIN, 0,
                               "No allocation here has a tag. A title gives them with heapwire_push_tag().");
        answer_print_warnings(t, status);
        return;
    }
    struct table table = table_begin(t, columns, 0);
    for (size_t i = 0, next = 0; i < answer->n_allocators; i++)
        add_allocator(&table, answer, answer->allocators[i], &next);
    table_flush(&table);
    terminal_newline(t);
    bool has_nested = given.depth.value != 0;
    for (size_t i = 0; i < answer->n_tags; i++) has_nested |= strchr(answer->tags[i]->tag, '/') != NULL;
    if (has_nested) terminal_line(t, STYLE_DIM, "A tag includes those nested in it.");
    if (answer->n_tags < status->total_count)
        terminal_paragraph(t, STYLE_DIM, 0, "The largest %zu of %s. Add --limit N for more, or --all for every tag.",
                           answer->n_tags, format_counted(status->total_count, "row").text);
    print_next(call, answer);
    answer_print_warnings(t, status);
}

static int run(struct invocation *call)
{
    int sort = SORT(UNFREED_BYTES);
    TRY(option_choose("--sort", given.sort, sorts, &sort, call->err));

    Heapwire__TagsQuery query = HEAPWIRE__TAGS_QUERY__INIT;
    query.sort = (Heapwire__TagsQuery__Sort)sort;
    query.depth = given.depth.value > UINT32_MAX ? 0 : (uint32_t)given.depth.value;
    query.limit = given.limit.given || given.all || call->json ? given.limit.value : FIRST_TAGS;
    const Heapwire__Response *answer = NULL;
    TRY(connection_ask_range(call, &query.base, &answer));
    if (call->json)
        emit_answer(answer);
    else
        print_answer(call, answer);
    return 0;
}

const struct command command_tags = {
    .name = "tags",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Show totals per tag, such as the asset being loaded",
    .details = "A title names what a thread allocates for with heapwire_push_tag() and heapwire_pop_tag(). An "
               "allocation keeps the tag that it was made under, and a tag's totals include those nested in it.",
    .examples =
        "heapwire tags --allocator heap --at peak\nheapwire tags game --tag level1/textures --sort allocated_bytes",
    .options = options,
    .selection = SELECTION_WHOLE,
    .run = run,
};
