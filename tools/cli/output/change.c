#include "tools/cli/output/change.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/wire/caveats.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/compare/chance.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/output/tree_text.h"
#include "tools/cli/write/table.h"

static const char *const side_keys[COMPARE_SIDES] = {"before", "after"};

/* The fields "before" and "after", into an object that is open. */
static void change_emit_totals(struct json_writer *w, const struct compare_totals *totals)
{
    for (int side = 0; side < COMPARE_SIDES; side++) {
        Heapwire__Totals of_side = chance_totals(totals, side);
        emit_object(w, side_keys[side]);
        answer_emit_totals(w, &of_side);
        emit_object_end(w);
    }
}

/* The field "changed", with the figures of an estimate that did so by more than chance. */
static void emit_changed(struct json_writer *w, unsigned changed_values, bool has_peak_changed)
{
    static const char *const keys[COMPARE_VALUES] = {"unfreed_bytes", "allocated_bytes", "allocation_count",
                                                     "unfreed_count"};
    emit_array(w, "changed");
    for (int value = 0; value < COMPARE_VALUES; value++)
        if (changed_values >> value & 1) emit_string(w, NULL, keys[value]);
    if (has_peak_changed) emit_string(w, NULL, "peak_bytes");
    emit_array_end(w);
}

static unsigned find_changed(const struct compare_totals *totals)
{
    unsigned changed_values = 0;
    for (int value = 0; value < COMPARE_VALUES; value++)
        changed_values |= (unsigned)chance_is_change(totals, value, 1) << value;
    return changed_values;
}

void change_emit_stack(struct json_writer *w, const struct comparison *c, const struct compare_stack *s,
                       size_t max_depth)
{

    emit_object(w, NULL);
    emit_string(w, "allocator", c->allocators.items[s->allocator].allocator);
    stack_emit(w, &c->stack_frames, stack_innermost(s->stack, max_depth));
    change_emit_totals(w, &s->totals);
    if (c->has_noise && compare_is_sampled(&s->totals)) emit_changed(w, find_changed(&s->totals), false);
    emit_bool(w, "unmatched", s->unmatched);
    emit_object_end(w);
}

void change_emit_allocators(struct json_writer *w, const struct comparison *c)
{
    emit_array(w, "allocators");
    for (size_t i = 0; i < c->allocators.count; i++) {
        const struct compare_allocator *a = &c->allocators.items[i];
        emit_object(w, NULL);
        emit_string(w, "allocator", a->allocator);
        emit_string(w, "name", a->name);
        change_emit_totals(w, &a->totals);
        emit_number(w, "before_peak_bytes", a->peak_bytes[COMPARE_BEFORE]);
        emit_number(w, "after_peak_bytes", a->peak_bytes[COMPARE_AFTER]);
        estimate_emit_error(w, "before_peak_bytes_error", a->peak_error[COMPARE_BEFORE]);
        estimate_emit_error(w, "after_peak_bytes_error", a->peak_error[COMPARE_AFTER]);
        if (compare_is_sampled(&a->totals) && compare_is_comparable(a))
            emit_changed(w, find_changed(&a->totals), chance_is_peak_change(a));
        emit_bool(w, "before_captured", !a->not_captured[COMPARE_BEFORE]);
        emit_bool(w, "after_captured", !a->not_captured[COMPARE_AFTER]);
        emit_object_end(w);
    }
    emit_array_end(w);
}

void change_emit_tree(struct json_writer *w, const struct comparison *c, const struct merged_tree *tree)
{
    emit_array(w, "roots");
    for (size_t i = 0; i < tree->count && !ferror(w->file); i++) {
        const struct merged_node *node = &tree->items[i];
        emit_object(w, NULL);
        if (node->depth) {
            stack_frame_emit_fields(w, stack_frames_get(&c->stack_frames, node->stack_frame));
        } else {
            emit_string(w, "allocator", c->allocators.items[node->allocator].allocator);
            emit_string(w, "name", c->allocators.items[node->allocator].name);
        }
        change_emit_totals(w, &node->totals);
        if (compare_is_sampled(&node->totals)) emit_changed(w, node->changed_values, false);
        if (node->unmatched) emit_bool(w, "unmatched", true);
        if (node->truncated) emit_bool(w, "truncated", true);
        emit_array(w, "children");
        uint32_t next_depth = i + 1 < tree->count ? tree->items[i + 1].depth : 0;
        for (uint32_t depth = next_depth; depth <= node->depth; depth++) {
            emit_array_end(w);
            emit_object_end(w);
        }
    }
    emit_array_end(w);
}

static void emit_caveats(struct json_writer *w, const Heapwire__Status *before, const Heapwire__Status *after)
{
    emit_array(w, "caveats");
    for (size_t i = 0; i < before->n_caveats; i++) emit_string(w, NULL, before->caveats[i]);
    for (size_t i = 0; i < after->n_caveats; i++)
        if (!caveat_applies(after->caveats[i], before)) emit_string(w, NULL, after->caveats[i]);
    emit_array_end(w);
}

void change_emit_status(struct json_writer *w, const struct comparison *c)
{
    for (int side = 0; side < COMPARE_SIDES; side++) {
        emit_object(w, side_keys[side]);
        answer_emit_status(w, c->status[side]);
        emit_object_end(w);
    }
    const Heapwire__Status *before = c->status[COMPARE_BEFORE], *after = c->status[COMPARE_AFTER];
    emit_bool(w, "complete", c->complete);
    emit_caveats(w, before, after);
    emit_bool(w, "unfreed_uncertain", before->unfreed_uncertain || after->unfreed_uncertain);
    emit_strings(w, "warnings", c->warnings.items, c->warnings.count);
}

static enum style style_of(int64_t change)
{
    return change > 0 ? STYLE_UNFREED : change < 0 ? STYLE_GOOD : STYLE_DIM;
}

static void add_change(struct table *table, int64_t change, uint64_t error, bool is_change, format_fn *format)
{
    if (error && !is_change)
        table_add(table, STYLE_DIM, "noise");
    else
        table_add(table, style_of(change), format_estimate(format_change(change, format), error).text);
}

static void add_total_change(struct table *table, const struct compare_totals *t, enum compare_value value,
                             format_fn *format)
{
    add_change(table, compare_change(t, value), chance_change_error(t, value), chance_is_change(t, value, 1), format);
}

static void add_after(struct table *table, const struct compare_allocator *a, uint64_t size_bytes)
{
    table_add(table, STYLE_PLAIN,
              format_estimate(format_size(size_bytes), a->totals.interval_bytes[COMPARE_AFTER]).text);
}

static void add_incomparable(struct table *table, const struct compare_allocator *a)
{
    bool has_after = !a->not_captured[COMPARE_AFTER];
    if (has_after)
        add_after(table, a, a->totals.of[COMPARE_AFTER][COMPARE_UNFREED_BYTES]);
    else
        table_add(table, STYLE_WARNING, "not captured");
    table_add(table, has_after ? STYLE_WARNING : STYLE_DIM, has_after ? "not captured before" : "-");
    table_add(table, STYLE_DIM, "");
    if (has_after)
        add_after(table, a, a->peak_bytes[COMPARE_AFTER]);
    else
        table_add(table, STYLE_DIM, "-");
    for (int cell = 0; cell < 4; cell++) table_add(table, STYLE_DIM, cell == 1 ? "" : "-");
}

void change_print_allocators(const struct terminal *t, struct answer_words words, const struct comparison *c)
{
    const struct table_column columns[] = {
        {"ALLOCATOR", TABLE_SHRINKS, 0}, {words.heading, TABLE_RIGHT, 0},
        {"CHANGE", TABLE_RIGHT, 0},      ESTIMATE_ERROR_COLUMN(0),
        {"PEAK", TABLE_RIGHT, 0},        {"CHANGE", TABLE_RIGHT, 0},
        ESTIMATE_ERROR_COLUMN(1),        {"ALLOCATED +/-", TABLE_RIGHT, 3},
        {"ALLOCS +/-", TABLE_RIGHT, 2},  {0},
    };
    struct table table = table_begin(t, columns, 0);
    for (size_t i = 0; i < c->allocators.count; i++) {
        const struct compare_allocator *a = &c->allocators.items[i];
        table_take(&table, STYLE_PLAIN, format_allocator(a->allocator, a->name));
        if (!compare_is_comparable(a)) {
            add_incomparable(&table, a);
            continue;
        }
        uint64_t peak_error = chance_peak_change_error(a);
        add_after(&table, a, a->totals.of[COMPARE_AFTER][COMPARE_UNFREED_BYTES]);
        add_total_change(&table, &a->totals, COMPARE_UNFREED_BYTES, format_size);
        table_add(&table, STYLE_DIM,
                  estimate_error(t, chance_change_error(&a->totals, COMPARE_UNFREED_BYTES), format_size).text);
        add_after(&table, a, a->peak_bytes[COMPARE_AFTER]);
        add_change(&table, compare_difference(a->peak_bytes[COMPARE_BEFORE], a->peak_bytes[COMPARE_AFTER]), peak_error,
                   chance_is_peak_change(a), format_size);
        table_add(&table, STYLE_DIM, estimate_error(t, peak_error, format_size).text);
        add_total_change(&table, &a->totals, COMPARE_ALLOCATED_BYTES, format_size);
        add_total_change(&table, &a->totals, COMPARE_ALLOCATION_COUNT, format_count);
    }
    table_flush(&table);
}

bool change_print_stack(const struct terminal *t, struct answer_words words, const struct comparison *c, size_t index,
                        struct stack_style style)
{
    const struct compare_stack *s = &c->stacks.items[index];
    const struct compare_allocator *a = &c->allocators.items[s->allocator];
    const uint64_t *before = s->totals.of[COMPARE_BEFORE], *after = s->totals.of[COMPARE_AFTER];
    int64_t unfreed = compare_change(&s->totals, COMPARE_UNFREED_BYTES);
    int64_t count = compare_change(&s->totals, COMPARE_ALLOCATION_COUNT);
    stack_print_rank(t, index, a->allocator, a->name, 70);
    bool is_sampled = compare_is_sampled(&s->totals);
    terminal_write(t, chance_is_change(&s->totals, COMPARE_UNFREED_BYTES, 1) ? style_of(unfreed) : STYLE_DIM,
                   estimate_change(t, unfreed, chance_change_error(&s->totals, COMPARE_UNFREED_BYTES)).text);
    terminal_print(t, STYLE_PLAIN, " %s, %s allocated", words.word,
                   estimate_change(t, compare_change(&s->totals, COMPARE_ALLOCATED_BYTES),
                                   chance_change_error(&s->totals, COMPARE_ALLOCATED_BYTES))
                       .text);
    if (!is_sampled || chance_is_change(&s->totals, COMPARE_ALLOCATION_COUNT, 1))
        terminal_print(t, STYLE_PLAIN, ", %s allocation%s",
                       format_estimate(format_change(count, format_count), is_sampled).text,
                       llabs(count) == 1 ? "" : "s");
    /* A sample that lacks a stack does not show that the title did. */
    const uint32_t *intervals = s->totals.interval_bytes;
    terminal_write(t, STYLE_DIM,
                   !before[COMPARE_ALLOCATION_COUNT] && !intervals[COMPARE_BEFORE] ? ", new"
                   : !after[COMPARE_ALLOCATION_COUNT] && !intervals[COMPARE_AFTER] ? ", gone"
                                                                                   : "");
    terminal_line(t, STYLE_WARNING, "%s", s->unmatched ? ", with unmatched frames" : "");
    return stack_print(t, &c->stack_frames, s->stack, 4, style);
}

static void add_errors(struct tree_node *to, const struct merged_node *from)
{
    static const enum tree_value changes[] = {[COMPARE_UNFREED_BYTES] = TREE_UNFREED_CHANGE,
                                              [COMPARE_ALLOCATED_BYTES] = TREE_ALLOCATED_CHANGE,
                                              [COMPARE_ALLOCATION_COUNT] = TREE_COUNT_CHANGE};
    to->errors = memory_zeroed(TREE_VALUE_COUNT, sizeof *to->errors);
    for (unsigned value = 0; value < COUNT_OF(changes); value++) {
        to->errors[changes[value]] = chance_change_error(&from->totals, value);
        if (!(from->changed_values >> value & 1)) to->within_noise |= 1U << changes[value];
    }
}

bool change_print_tree(const struct terminal *t, struct answer_words words, const struct comparison *c,
                       const struct merged_tree *tree, bool inverted, bool whole)
{
    static const enum tree_value weighed[COMPARE_VALUES] = {TREE_UNFREED_BYTES, TREE_ALLOCATED_BYTES,
                                                            TREE_ALLOCATION_COUNT, TREE_UNFREED_COUNT};
    struct tree drawn = {.stack_frames = c->stack_frames, .node_count = tree->count};
    drawn.nodes = memory_zeroed(tree->count, sizeof *drawn.nodes);
    for (size_t i = 0; i < tree->count; i++) {
        const struct merged_node *from = &tree->items[i];
        const struct compare_allocator *a = &c->allocators.items[from->allocator];
        struct tree_node *to = &drawn.nodes[i];
        *to = (struct tree_node){.label = from->depth ? NULL : format_allocator(a->allocator, a->name),
                                 .parent = from->parent,
                                 .end = from->end,
                                 .stack_frame = from->stack_frame,
                                 .custom = strncmp(a->allocator, "custom:", 7) == 0,
                                 .truncated = from->truncated};
        /* Folding goes by the gross change, so that a branch in which two changes cancel is still opened. */
        for (int value = 0; value < COMPARE_VALUES; value++) to->values[weighed[value]] = from->gross_change[value];
        to->values[TREE_UNFREED_CHANGE] = (uint64_t)compare_change(&from->totals, COMPARE_UNFREED_BYTES);
        to->values[TREE_ALLOCATED_CHANGE] = (uint64_t)compare_change(&from->totals, COMPARE_ALLOCATED_BYTES);
        to->values[TREE_COUNT_CHANGE] = (uint64_t)compare_change(&from->totals, COMPARE_ALLOCATION_COUNT);
        if (compare_is_sampled(&from->totals)) add_errors(to, from);
    }
    struct tree_layout layout = {.columns = {TREE_UNFREED_CHANGE, TREE_ALLOCATED_CHANGE, TREE_COUNT_CHANGE},
                                 .column_count = 3,
                                 .weights = {[TREE_ALLOCATED_BYTES] = 0.25, [TREE_ALLOCATION_COUNT] = 1e-9},
                                 .unfreed = words,
                                 .inverted = inverted,
                                 .whole = whole};
    layout.weights[weighed[c->sort]] = 1;
    bool left_out = tree_text_print(t, &drawn, &layout);
    for (size_t i = 0; i < tree->count; i++) {
        free(drawn.nodes[i].label);
        free(drawn.nodes[i].errors);
    }
    free(drawn.nodes);
    return left_out;
}
