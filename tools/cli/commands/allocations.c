/* allocations.c: the flat lists, `allocations` and `virtual`. */
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/allocation.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/stack.h"
#include "tools/cli/write/table.h"

enum { FIRST_ROWS = 30, ROWS_PER_FLUSH = 10000 };

#define SORT(name) HEAPWIRE__ALLOCATIONS_QUERY__SORT__SORT_##name
static const struct option_choice sorts[] = {
    {"time", SORT(TIME)},
    {"time_ns", SORT(TIME)},
    {"id", SORT(TIME)},
    {"size", SORT(SIZE)},
    {"unfreed_bytes", SORT(UNFREED_BYTES)},
    {"unfreed", SORT(UNFREED_BYTES)},
    {"unfreed_reserved_bytes", SORT(UNFREED_RESERVED_BYTES)},
    {"reserved", SORT(UNFREED_RESERVED_BYTES)},
    {"address", SORT(ADDRESS)},
    {"thread", SORT(THREAD)},
    {"allocator", SORT(ALLOCATOR)},
    {"user_data", SORT(USER_DATA)},
    {"flags", SORT(FLAGS)},
    {0},
};

/* Terminals narrower than these get rows without thread names, and flags without their prefixes. */
enum { ROOMY_COLUMNS = 110, WHOLE_FLAGS_COLUMNS = 150 };

static struct {
    char *sort;
    struct option_number limit, offset;
    bool unfreed, reverse, all, stacks;
} given;

static const struct option_spec options[] = {
    {"unfreed", OPTION_FLAG, &given.unfreed, .help = "Only rows that are not wholly freed"},
    {"sort", OPTION_TEXT, &given.sort, "COLUMN",
     .help =
         "time (the default), address, thread, allocator, user_data or flags; or, largest first, size, unfreed_bytes "
         "or unfreed_reserved_bytes",
     .choices = sorts},
    {"reverse", OPTION_FLAG, &given.reverse, .help = "Turn the order round"},
    {"limit", OPTION_COUNT, &given.limit, "N", .help = "Show N rows (0 for all; text has 30 by default)"},
    {"offset", OPTION_COUNT, &given.offset, "N", .help = "Skip N rows first"},
    {"all", OPTION_FLAG, &given.all, .help = "Show every row"},
    {"stacks", OPTION_FLAG, &given.stacks, .help = "With --json, give each row its stack"},
    {0},
};

struct list {
    struct invocation *call;
    const Heapwire__AllocationsQuery *query;
    struct json_writer json;
    struct stack_frames stack_frames;
    struct table table;
    uint64_t row_count;
    uint64_t example_id; /* For the suggested command: the first row that is unfreed, or else the first. */
    bool example_is_unfreed;
};

/* On a narrow terminal "READ|WRITE|PRIVATE" says more than the two ends of the full names. */
static char *flags_text(const struct list *list, const Heapwire__Allocation *a)
{
    char *text = memory_copy("");
    bool narrow = list->call->out.width < WHOLE_FLAGS_COLUMNS;
    for (size_t i = 0; i < a->n_flags; i++) {
        const char *flag = a->flags[i], *underscore = strchr(flag, '_');
        if (narrow && strcmp(flag, "MAP_ANONYMOUS") == 0) continue;
        memory_append(&text, "%s%s", *text ? "|" : "", narrow && underscore ? underscore + 1 : flag);
    }
    return text;
}

static void add_row(struct list *list, const Heapwire__Allocation *a)
{
    struct table *table = &list->table;
    bool calls = list->query->virtual_calls, narrow = list->call->out.width < ROOMY_COLUMNS;
    table_add(table, STYLE_PLAIN, format_id(a->id).text);
    table_add(table, STYLE_PLAIN, format_time(a->time_ns).text);
    table_take(table, STYLE_PLAIN, format_allocator(a->allocator, a->allocator_name));
    table_add(table, STYLE_PLAIN, format_size(a->size).text);
    table_add(table, STYLE_PLAIN, a->stands_for_count ? format_estimate(format_size(a->stands_for_bytes), 1).text : "");
    table_add(table, a->unfreed_bytes ? STYLE_UNFREED : STYLE_DIM, format_size(a->unfreed_bytes).text);
    table_add(table, a->unfreed_reserved_bytes ? STYLE_PLAIN : STYLE_DIM,
              calls ? format_size(a->unfreed_reserved_bytes).text : "");
    table_take(table, STYLE_PLAIN, allocation_thread_text(a->thread, narrow ? "" : a->thread_name));
    table_add(table, STYLE_PLAIN, format_hex(a->address).text);
    table_add(table, STYLE_PLAIN, allocation_has_user_data(a) ? format_hex(a->user_data).text : "");
    table_add(table, STYLE_PLAIN, calls ? a->call : "");
    table_take(table, STYLE_PLAIN, calls || !narrow ? flags_text(list, a) : memory_copy(""));
    table_add(table, STYLE_PLAIN, a->tag);
}

static void finish_text(struct list *list, const Heapwire__Status *status)
{
    struct invocation *call = list->call;
    const struct terminal *t = &call->out;
    const Heapwire__AllocationsQuery *query = list->query;
    /* The status comes last, which is too late for a heading once rows have gone out. */
    if (list->row_count < ROWS_PER_FLUSH) answer_print_heading(t, status);
    table_flush(&list->table);

    if (!list->row_count && query->offset) {
        terminal_line(t, STYLE_PLAIN, "The list ends before --offset %s.", format_id(query->offset).text);
    } else if (!list->row_count) {
        char *things = memory_format("%s%s%s", query->unfreed_only ? answer_unfreed_words(call).word : "",
                                     query->unfreed_only ? " " : "",
                                     query->virtual_calls ? "virtual memory calls" : "allocations");
        answer_print_empty(call, status, invocation_keep(call, things));
    } else {
        terminal_newline(t);
        uint64_t end = query->offset + list->row_count;
        if (status->truncated)
            terminal_paragraph(t, STYLE_DIM, 0, "Rows %s to %s. Add --offset %s for the next, or --all for every row.",
                               format_count(query->offset + 1).text, format_count(end).text, format_id(end).text);
        const char *id = invocation_keep(call, memory_format(" %s", format_id(list->example_id).text));
        answer_print_next(t, "A row's stack and frees:", answer_command(call, "show", status->session_id, id));
    }
    answer_print_warnings(t, status);
}

static int take_text_page(void *context, const Heapwire__Response *page, struct heapwire_error *err)
{
    (void)err;
    struct list *list = context;
    for (size_t i = 0; i < page->n_allocations; i++) {
        const Heapwire__Allocation *a = page->allocations[i];
        if (!list->row_count || (a->unfreed_bytes && !list->example_is_unfreed)) list->example_id = a->id;
        list->example_is_unfreed |= a->unfreed_bytes != 0;
        add_row(list, a);
        if (++list->row_count % ROWS_PER_FLUSH == 0) table_flush(&list->table);
    }
    if (page->last) finish_text(list, page->status);
    return 0;
}

static int take_json_page(void *context, const Heapwire__Response *page, struct heapwire_error *err)
{
    (void)err;
    struct list *list = context;
    struct json_writer *w = &list->json;
    if (!w->depth) {
        emit_object(w, NULL);
        emit_array(w, "allocations");
    }
    stack_frames_add(&list->stack_frames, page);
    for (size_t i = 0; i < page->n_allocations; i++) {
        const Heapwire__Allocation *a = page->allocations[i];
        emit_object(w, NULL);
        allocation_emit_fields(w, a);
        if (list->query->stacks) stack_emit(w, &list->stack_frames, (struct stack){a->stack, a->n_stack});
        emit_object_end(w);
    }
    if (!page->last) return 0;
    emit_array_end(w);
    answer_emit_status(w, page->status);
    emit_object_end(w);
    return 0;
}

static int run(struct invocation *call)
{
    int sort = SORT(TIME);
    TRY(option_choose("--sort", given.sort, sorts, &sort, call->err));
    if (given.stacks && !call->json)
        return error_set(call->err, HEAPWIRE_EINVALID, "--stacks needs --json; 'heapwire show' prints a row's stack");

    Heapwire__AllocationsQuery query = HEAPWIRE__ALLOCATIONS_QUERY__INIT;
    query.virtual_calls = strcmp(call->command->name, "virtual") == 0;
    query.unfreed_only = given.unfreed;
    query.sort = (Heapwire__AllocationsQuery__Sort)sort;
    query.descending =
        given.reverse != (sort == SORT(SIZE) || sort == SORT(UNFREED_BYTES) || sort == SORT(UNFREED_RESERVED_BYTES));
    query.offset = given.offset.value;
    query.limit = given.limit.given || given.all || call->json ? given.limit.value : FIRST_ROWS;
    query.stacks = given.stacks;

    const struct table_column columns[] = {
        {"ID", TABLE_RIGHT, 0},          {"TIME", TABLE_RIGHT, 0},
        {"ALLOCATOR", TABLE_SHRINKS, 0}, {"SIZE", TABLE_RIGHT, 0},
        {"STANDS FOR", TABLE_RIGHT, 0},  {answer_unfreed_words(call).heading, TABLE_RIGHT, 0},
        {"RESERVED", TABLE_RIGHT, 2},    {"THREAD", TABLE_SHRINKS, 3},
        {"ADDRESS", TABLE_RIGHT, 5},     {"USER DATA", TABLE_RIGHT, 1},
        {"CALL", TABLE_LEFT, 6},         {"FLAGS", TABLE_SHRINKS, 0},
        {"TAG", TABLE_SHRINKS, 0},       {0},
    };
    struct list list = {
        .call = call, .query = &query, .json.file = stdout, .table = table_begin(&call->out, columns, 0)};
    int rc = connection_stream(call, &query.base, call->json ? take_json_page : take_text_page, &list);
    table_discard(&list.table);
    stack_frames_release(&list.stack_frames);
    return rc;
}

const struct command command_virtual = {
    .name = "virtual",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "List the calls that reserved or committed pages",
    .details = "RESERVED is what is left of the address space that the call reserved. Add --allocator mapped for "
               "mapped files.",
    .examples = "heapwire virtual --unfreed --sort size",
    .options = options,
    .selection = SELECTION_WHOLE,
    .run = run,
};

const struct command command_allocations = {
    .name = "allocations",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "List single allocations of any allocator",
    .examples = "heapwire allocations --allocator heap --unfreed --min-size 1MiB\n"
                "heapwire allocations --from frame:120 --to frame:121 --max-lifetime 1ms",
    .options = options,
    .selection = SELECTION_WHOLE,
    .run = run,
};
