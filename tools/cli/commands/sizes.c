/* sizes.c: the `sizes` command. */
#include <stdlib.h>
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/analysis/session/query.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/write/table.h"

static struct {
    char *classes;
} given;

static const struct option_spec options[] = {
    {"classes", OPTION_TEXT, &given.classes, "SIZES",
     .help = "End the first classes at these sizes, such as 24,48,1KiB"},
    {0},
};

static void emit_answer(const Heapwire__Response *answer)
{
    struct json_writer w = {.file = stdout};
    emit_object(&w, NULL);
    emit_array(&w, "classes");
    for (size_t i = 0; i < answer->n_size_classes && !ferror(stdout); i++) {
        const Heapwire__SizeClass *c = answer->size_classes[i];
        emit_object(&w, NULL);
        emit_string(&w, "allocator", c->allocator);
        emit_string(&w, "name", c->name);
        emit_number(&w, "min_size", c->min_size);
        emit_number(&w, "max_size", c->max_size);
        emit_number(&w, "largest_size", c->largest_size);
        answer_emit_totals(&w, c->totals);
        emit_number(&w, "peak_count", c->peak_count);
        emit_object_end(&w);
    }
    emit_array_end(&w);
    answer_emit_status(&w, answer->status);
    emit_object_end(&w);
}

/* What a pool needs that has a slot of the largest size for each block of the peak. */
static uint64_t pool_bytes(const Heapwire__SizeClass *c)
{
    uint64_t size_bytes;
    return __builtin_mul_overflow(c->peak_count, c->largest_size, &size_bytes) ? UINT64_MAX : size_bytes;
}

/* Takes the first one's allocator from the classes, and returns how many that had. */
static size_t print_allocator(const struct terminal *t, struct answer_words unfreed,
                              Heapwire__SizeClass *const *classes, size_t count)
{
    const struct table_column columns[] = {
        {"UP TO", TABLE_RIGHT, 0},
        {"LARGEST", TABLE_RIGHT, 2},
        {"ALLOCS", TABLE_RIGHT, 0},
        {"ALLOCATED", TABLE_RIGHT, 4},
        ESTIMATE_ERROR_COLUMN(4),
        {"PEAK #", TABLE_RIGHT, 0},
        {"POOL", TABLE_RIGHT, 1},
        {unfreed.count_heading, TABLE_RIGHT, 3},
        {0},
    };
    char *name = format_allocator(classes[0]->allocator, classes[0]->name), *fitted = terminal_fit(t, name, t->width);
    terminal_line(t, STYLE_BOLD, "%s", fitted);
    free(fitted);
    free(name);
    struct table table = table_begin(t, columns, 2);
    size_t i = 0;
    for (; i < count && strcmp(classes[i]->allocator, classes[0]->allocator) == 0; i++) {
        const Heapwire__SizeClass *c = classes[i];
        const Heapwire__Totals *totals = query_totals(c->totals);
        table_add(&table, STYLE_PLAIN, format_size(c->max_size).text);
        table_add(&table, STYLE_PLAIN, format_count(c->largest_size).text);
        estimate_add_count(&table, STYLE_PLAIN, totals->allocation_count, totals->allocation_count_error);
        estimate_add_size(&table, STYLE_PLAIN, totals->allocated_bytes, totals->allocated_bytes_error);
        estimate_add_count(&table, STYLE_BOLD, c->peak_count, totals->allocation_count_error);
        table_add(&table, STYLE_PLAIN,
                  format_estimate(format_size(pool_bytes(c)), totals->allocation_count_error).text);
        estimate_add_count(&table, totals->unfreed_count ? STYLE_UNFREED : STYLE_DIM, totals->unfreed_count,
                           totals->unfreed_count_error);
    }
    table_flush(&table);
    terminal_newline(t);
    return i;
}

static void print_next(struct invocation *call, const Heapwire__Response *answer)
{
    const Heapwire__SizeClass *busiest = answer->size_classes[0];
    for (size_t i = 1; i < answer->n_size_classes; i++)
        if (query_totals(answer->size_classes[i]->totals)->allocation_count >
            query_totals(busiest->totals)->allocation_count)
            busiest = answer->size_classes[i];
    char *rest = memory_copy(answer_selection(call));
    if (!call->selection->n_allocators) memory_append(&rest, " --allocator %s", busiest->allocator);
    bool names_class = !call->selection->size_bytes; /* An option of a selection cannot be given twice. */
    if (names_class)
        memory_append(&rest, " --min-size %s --max-size %s", format_id(busiest->min_size).text,
                      format_id(busiest->max_size).text);
    memory_append(&rest, " --invert --sort allocation_count");
    answer_print_next(&call->out, names_class ? "Who allocates in the busiest class:" : "Who allocates these:",
                      answer_command(call, "tree", answer->status->session_id, invocation_keep(call, rest)));
}

static void print_answer(struct invocation *call, const Heapwire__Response *answer)
{
    const struct terminal *t = &call->out;
    answer_print_heading(t, answer->status);
    for (size_t i = 0; i < answer->n_size_classes && !ferror(stdout);)
        i += print_allocator(t, answer_unfreed_words(call), answer->size_classes + i, answer->n_size_classes - i);
    if (answer->n_size_classes) {
        terminal_paragraph(t, STYLE_DIM, 0,
                           "PEAK # is the most that were live at once. POOL is that many slots of the largest size.");
        print_next(call, answer);
    } else {
        answer_print_empty(call, answer->status, "allocations");
    }
    answer_print_warnings(t, answer->status);
}

static int read_classes(struct invocation *call, Heapwire__SizesQuery *query)
{
    struct word_list words = option_split(&call->owner, given.classes);
    query->max_sizes = invocation_keep(call, memory_zeroed(words.count + 1, sizeof *query->max_sizes));
    for (; query->n_max_sizes < words.count; query->n_max_sizes++) {
        struct option_number size = {0};
        TRY(option_store(&call->owner, &(struct option_spec){.kind = OPTION_SIZE, .target = &size}, "--classes",
                         words.items[query->n_max_sizes], call->err));
        query->max_sizes[query->n_max_sizes] = size.value;
    }
    return 0;
}

static int run(struct invocation *call)
{
    Heapwire__SizesQuery query = HEAPWIRE__SIZES_QUERY__INIT;
    if (given.classes) TRY(read_classes(call, &query));
    const Heapwire__Response *answer;
    TRY(connection_ask_range(call, &query.base, &answer));
    if (call->json)
        emit_answer(answer);
    else
        print_answer(call, answer);
    return 0;
}

const struct command command_sizes = {
    .name = "sizes",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Show counts and the peak of live blocks per size class",
    .details = "A class ends at a power of two, unless --classes says where. Its peak is the number of slots that a "
               "pool for it needs. Classes peak at different times, so their peaks do not add up.",
    .examples = "heapwire sizes --allocator heap\nheapwire sizes game --filter Particle --classes 48,96,192",
    .options = options,
    .selection = SELECTION_WHOLE,
    .run = run,
};
