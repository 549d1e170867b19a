/* tree.c: the `tree` command. */
#include "tools/analysis/input/selection.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/tree_text.h"

enum { SORT_BY_NAME = TREE_VALUE_COUNT };

static const struct option_choice allocation_columns[] = {
    {"unfreed_bytes", TREE_UNFREED_BYTES},
    {"unfreed_size", TREE_UNFREED_BYTES},
    {"unfreed", TREE_UNFREED_BYTES},
    {"unfreed_count", TREE_UNFREED_COUNT},
    {"allocated_bytes", TREE_ALLOCATED_BYTES},
    {"allocated_size", TREE_ALLOCATED_BYTES},
    {"allocated", TREE_ALLOCATED_BYTES},
    {"allocation_count", TREE_ALLOCATION_COUNT},
    {"allocations", TREE_ALLOCATION_COUNT},
    {"allocs", TREE_ALLOCATION_COUNT},
    {"count", TREE_ALLOCATION_COUNT},
    {"name", SORT_BY_NAME},
    {0},
};

static const struct option_choice free_columns[] = {
    {"freed_bytes", TREE_FREED_BYTES},
    {"freed", TREE_FREED_BYTES},
    {"free_count", TREE_FREE_COUNT},
    {"frees", TREE_FREE_COUNT},
    {"count", TREE_FREE_COUNT},
    {"name", SORT_BY_NAME},
    {0},
};

struct receiver {
    struct invocation *call;
    struct tree tree;
    struct tree_view view;
    const char *things; /* What an empty tree has none of. */
};

static int choose_columns(struct invocation *call, const char *list, bool frees, struct tree_view *view)
{
    if (!list) list = frees ? "freed_bytes,free_count" : "unfreed_bytes,allocated_bytes,allocation_count";
    struct word_list names = options_split(call, list);
    bool taken[SORT_BY_NAME + 1] = {[SORT_BY_NAME] = true}; /* The name is always shown. */
    for (size_t i = 0; i < names.count; i++) {
        int value = 0;
        int rc =
            options_choose("--columns", names.items[i], frees ? free_columns : allocation_columns, &value, call->err);
        if (rc < 0) return rc;
        if (!taken[value]) view->columns[view->column_count++] = (enum tree_value)value;
        taken[value] = true;
    }
    return 0;
}

static int choose_sort(struct invocation *call, const char *name, Heapwire__TreeQuery *query, struct tree_view *view)
{
    static const Heapwire__TreeQuery__Sort sorts[] = {
        [TREE_UNFREED_BYTES] = HEAPWIRE__TREE_QUERY__SORT__SORT_UNFREED_BYTES,
        [TREE_UNFREED_COUNT] = HEAPWIRE__TREE_QUERY__SORT__SORT_UNFREED_COUNT,
        [TREE_ALLOCATED_BYTES] = HEAPWIRE__TREE_QUERY__SORT__SORT_ALLOCATED_BYTES,
        [TREE_ALLOCATION_COUNT] = HEAPWIRE__TREE_QUERY__SORT__SORT_ALLOCATION_COUNT,
        [TREE_FREED_BYTES] = HEAPWIRE__TREE_QUERY__SORT__SORT_UNFREED_BYTES,
        [TREE_FREE_COUNT] = HEAPWIRE__TREE_QUERY__SORT__SORT_ALLOCATION_COUNT,
        [SORT_BY_NAME] = HEAPWIRE__TREE_QUERY__SORT__SORT_NAME,
    };
    int usual = query->frees ? TREE_FREED_BYTES : TREE_UNFREED_BYTES, value = usual;
    int rc =
        name ? options_choose("--sort", name, query->frees ? free_columns : allocation_columns, &value, call->err) : 0;
    if (rc < 0) return rc;
    query->sort = sorts[value];

    /* The counts decide only where the column is all zeros. By default, heavy churn that leaks nothing shows too. */
    view->weights[TREE_ALLOCATION_COUNT] = view->weights[TREE_FREE_COUNT] = 1e-9;
    if (!name && !query->unfreed_only) view->weights[TREE_ALLOCATED_BYTES] = 0.25;
    view->weights[value == SORT_BY_NAME ? usual : value] = 1;
    return 0;
}

static void print_text(struct receiver *r, const Heapwire__Status *status)
{
    const struct terminal *t = &r->call->out;
    answer_print_heading(t, status);
    if (!r->tree.node_count) {
        answer_print_empty(r->call, status, r->things);
    } else if (tree_text_print(t, &r->tree, &r->view)) {
        terminal_newline(t);
        terminal_paragraph(t, STYLE_DIM, 0,
                           "Folded to fit. Add --all to see every function, or --filter TEXT to narrow.");
    }
    if (status->truncated) terminal_line(t, STYLE_DIM, "Deeper functions are cut off by --depth.");
    frames_print_symbol_advice(t, &r->tree.frames);
    answer_print_warnings(t, status);
}

static int take_page(void *context, const Heapwire__Response *page, struct heapwire_error *err)
{
    struct receiver *r = context;
    struct json_writer *w = r->tree.json;
    if (w && !w->depth) {
        emit_object(w, NULL);
        emit_array(w, "roots");
    }
    int rc = tree_add_page(&r->tree, page, err);
    if (rc < 0 || !page->last) return rc;
    rc = answer_check_status(page, err);
    if (rc < 0) return rc;
    if (w) {
        emit_array_end(w);
        answer_emit_status(w, page->status);
        emit_object_end(w);
    } else {
        print_text(r, page->status);
    }
    return 0;
}

static int run(struct invocation *call)
{
    struct receiver r = {.call = call};
    bool unfreed = false, by_tag = false;
    char *sort = NULL, *columns = NULL;
    struct option_number depth = {0};
    const struct option_spec options[] = {
        {"invert", OPTION_FLAG, &r.view.inverted, NULL, "From the allocating function out to its callers"},
        {"unfreed", OPTION_FLAG, &unfreed, NULL, "Only stacks with unfreed bytes"},
        {"frees", OPTION_FLAG, &r.tree.frees, NULL, "The frees made in the range, by their own stacks"},
        {"lines", OPTION_FLAG, &r.view.lines, NULL, "Split functions by source line"},
        {"by-tag", OPTION_FLAG, &by_tag, NULL, "Put the tags above the functions"},
        {"depth", OPTION_COUNT, &depth, "N", "Keep N levels of functions"},
        {"sort", OPTION_TEXT, &sort, "COLUMN", "Order siblings by a column, largest first, or by name"},
        {"columns", OPTION_TEXT, &columns, "LIST",
         "Out of unfreed_bytes, unfreed_count, allocated_bytes and allocation_count; with --frees, freed_bytes and "
         "free_count"},
        {"all", OPTION_FLAG, &r.view.whole, NULL, "Do not fold: a row for every function"},
        {0},
    };
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    int rc = selection_parse(call, options, SELECTION_WHOLE, &request);
    if (rc < 0) return rc;
    if (unfreed && r.tree.frees) return error_set(call->err, HEAPWIRE_EINVALID, "give --unfreed or --frees, not both");

    Heapwire__TreeQuery query = HEAPWIRE__TREE_QUERY__INIT;
    query.invert = r.view.inverted;
    query.unfreed_only = unfreed;
    query.frees = r.tree.frees;
    query.by_tag = by_tag;
    query.lines = r.view.lines;
    query.depth = depth.value > UINT32_MAX ? 0 : (uint32_t)depth.value;
    request.query_case = HEAPWIRE__REQUEST__QUERY_TREE;
    request.tree = &query;
    r.things = r.tree.frees ? "frees" : unfreed ? "unfreed allocations" : "allocations";

    struct json_writer writer = {.file = stdout};
    if (call->json) r.tree.json = &writer;
    rc = choose_columns(call, columns, r.tree.frees, &r.view);
    if (rc == 0) rc = choose_sort(call, sort, &query, &r.view);
    if (rc == 0) rc = connection_stream(call, &request, take_page, &r);
    tree_release(&r.tree);
    return rc;
}

const struct command command_tree = {
    .name = "tree",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Show the allocation stack tree of a time range",
    .details = "A function's totals cover everything below it. Unfreed bytes are those allocated in the range and not "
               "freed by the end of the capture.",
    .examples = "heapwire tree --from mark:level2 --to -5s --unfreed\n"
                "heapwire tree game --allocator heap --invert --sort allocation_count",
    .run = run,
};
