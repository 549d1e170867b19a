#include "tools/cli/output/tree_text.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "proto/wire/runtime.h"
#include "tools/analysis/base/format.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/output/names.h"
#include "tools/cli/output/stack.h"
#include "tools/cli/output/tree_fold.h"

enum {
    LEVEL_COUNT = 18,         /* Thresholds to try: 0, then from 0.1% up to 22%. */
    LEAST_LINES = 32,         /* With fewer, several allocators would show nothing but their roots. */
    PIPE_LINES = 60,          /* What stands for a screen when there is none, */
    PIPE_COLUMNS = 140,       /* and where runs are wrapped then. */
    OTHER_LINES = 8,          /* Headings, hints and the prompt. */
    SHORT_RUN = 6,            /* How many functions of a run are named at least, */
    LONG_RUN = 24,            /* and at most, where lines are left over. */
    FOLDED_NAME_COLUMNS = 44, /* Longer names lose their template arguments and parameters. */
    MAX_INDENT_LEVELS = 64,   /* Deeper rows give their depth as a number. */
    LEAST_NAME_COLUMNS = 24,
    SIZE_COLUMNS = 9,
    ALL_ERRORS_COLUMNS = 110, /* A narrower terminal has only the errors of the first size. */
};

static const char *const headings[TREE_VALUE_COUNT] = {"UNFREED", "UNFREED #", "ALLOCATED", "ALLOCS", "FREED",
                                                       "FREES",   "UNFREED",   "ALLOCATED", "ALLOCS"};

struct drawing {
    const struct terminal *t;
    const struct tree *tree;
    const struct tree_layout *layout;
    size_t widths[TREE_VALUE_COUNT], error_widths[TREE_VALUE_COUNT], numbers_width, max_indent, run_length;
    bool open[MAX_INDENT_LEVELS + 1]; /* Per depth: more siblings follow. */
    bool left_out;
};

static bool is_size(enum tree_value value)
{
    return value == TREE_UNFREED_BYTES || value == TREE_ALLOCATED_BYTES || value == TREE_FREED_BYTES ||
           value == TREE_UNFREED_CHANGE || value == TREE_ALLOCATED_CHANGE;
}

static bool is_change(enum tree_value value)
{
    return value >= TREE_UNFREED_CHANGE;
}

static const char *heading_of(const struct tree_layout *layout, enum tree_value value)
{
    if (!layout->unfreed.heading) return headings[value];
    if (value == TREE_UNFREED_BYTES || value == TREE_UNFREED_CHANGE) return layout->unfreed.heading;
    return value == TREE_UNFREED_COUNT ? layout->unfreed.count_heading : headings[value];
}

static void measure(struct drawing *d)
{
    const struct tree *tree = d->tree;
    bool has_estimates = false, has_error_column = false;
    for (uint32_t root = 0; root < tree->node_count; root = tree->nodes[root].end)
        has_estimates |= tree->nodes[root].errors != NULL;
    for (size_t c = 0; c < d->layout->column_count; c++) {
        enum tree_value value = d->layout->columns[c];
        d->widths[c] = is_size(value) ? (size_t)SIZE_COLUMNS + is_change(value) : strlen(heading_of(d->layout, value));
        /* No change is larger than the root's count, which is then the sum of all changes without their signs. */
        enum tree_value bound = is_change(value) ? TREE_ALLOCATION_COUNT : value;
        for (uint32_t root = 0; root < tree->node_count && !is_size(value); root = tree->nodes[root].end) {
            size_t width = strlen(format_count(tree->nodes[root].values[bound]).text) + is_change(value);
            if (width > d->widths[c]) d->widths[c] = width;
        }
        d->widths[c] += has_estimates;
        if (has_estimates && is_size(value) && (!has_error_column || d->t->width >= ALL_ERRORS_COLUMNS)) {
            d->error_widths[c] = SIZE_COLUMNS + (d->t->unicode ? 1 : 3);
            has_error_column = true;
        }
        d->numbers_width += d->widths[c] + d->error_widths[c] + 2;
    }
    d->max_indent = terminal_room(d->t, d->numbers_width + LEAST_NAME_COLUMNS + 4, 4) / 2;
    if (d->max_indent > MAX_INDENT_LEVELS) d->max_indent = MAX_INDENT_LEVELS;
}

/* Without `is_node`, the values are of some of what lies below the node, and their errors are not known. */
static void print_numbers(const struct drawing *d, const uint64_t *values, const struct tree_node *node, bool is_node,
                          enum style style)
{
    for (size_t c = 0; c < d->layout->column_count; c++) {
        enum tree_value value = d->layout->columns[c];
        bool leaks = value == TREE_UNFREED_BYTES || (value == TREE_UNFREED_CHANGE && (int64_t)values[value] > 0);
        enum style own = !values[value] ? STYLE_DIM : leaks ? STYLE_UNFREED : STYLE_PLAIN;
        format_fn *format = is_size(value) ? format_size : format_count;
        struct formatted figure =
            is_change(value) ? format_change((int64_t)values[value], format) : format(values[value]);
        bool is_noise = is_node && node->within_noise >> value & 1;
        terminal_print(d->t,
                       is_noise               ? STYLE_DIM
                       : style == STYLE_PLAIN ? own
                                              : style,
                       "%*s", (int)d->widths[c],
                       is_noise ? "noise" : format_estimate(figure, node->errors != NULL).text);
        size_t room = d->error_widths[c] + 2;
        if (d->error_widths[c] && is_node && node->errors) {
            struct formatted error = estimate_error(d->t, node->errors[value], format);
            size_t width = 1 + terminal_text_width(error.text);
            terminal_print(d->t, STYLE_DIM, " %s", error.text);
            room = width < room ? room - width : 1;
        }
        terminal_spaces(d->t, room);
    }
}

static size_t guides_width(const struct drawing *d, size_t depth)
{
    return depth <= d->max_indent ? 2 * depth : 2 * d->max_indent + strlen(format_id(depth).text) + 3;
}

static void print_guides(struct drawing *d, size_t depth, bool last, bool first_line)
{
    bool unicode = d->t->unicode;
    size_t drawn = depth < d->max_indent ? depth : d->max_indent;
    if (depth == drawn) d->open[depth] = !last;
    char text[4 * MAX_INDENT_LEVELS + 1] = "", *end = text;
    for (size_t level = 1; level <= drawn; level++) {
        if (level == depth && first_line)
            end = text_append(end, last ? (unicode ? "└ " : "` ") : (unicode ? "├ " : "+ "));
        else
            end = text_append(end, d->open[level] ? (unicode ? "│ " : "| ") : "  ");
    }
    terminal_write(d->t, STYLE_DIM, text);
    if (depth > drawn) terminal_print(d->t, STYLE_DIM, "[%zu] ", depth);
}

static const Heapwire__Frame *stack_frame_of(const struct drawing *d, uint32_t node)
{
    return stack_frames_get(&d->tree->stack_frames, d->tree->nodes[node].stack_frame);
}

static char *node_text(const struct drawing *d, uint32_t node, size_t wanted, size_t room)
{
    if (d->tree->nodes[node].label) return terminal_fit(d->t, d->tree->nodes[node].label, room);
    const Heapwire__Frame *stack_frame = stack_frame_of(d, node);
    if (!d->layout->lines || !*stack_frame->file)
        return names_shorten(d->t, stack_frame->name, wanted < room ? wanted : room, room);

    char *location = stack_frame_location(stack_frame, false), *fitted = terminal_fit(d->t, location, room / 2);
    room -= terminal_text_width(fitted) + 1;
    char *text = names_shorten(d->t, stack_frame->name, wanted < room ? wanted : room, room);
    memory_append(&text, " %s", fitted);
    free(fitted);
    free(location);
    return text;
}

/* The place in the source is a bonus, for when the line has room. Of a function's lines, it is the heaviest. */
static void end_row(const struct drawing *d, uint32_t node, size_t room)
{
    if (!d->tree->nodes[node].label && !d->layout->lines && *stack_frame_of(d, node)->file) {
        char *location = stack_frame_location(stack_frame_of(d, node), false);
        if (terminal_text_width(location) + 2 <= room) terminal_print(d->t, STYLE_DIM, "  %s", location);
        free(location);
    }
    terminal_newline(d->t);
}

static void print_whole(struct drawing *d, uint32_t root)
{
    const struct tree_node *nodes = d->tree->nodes;
    size_t depth = 0;
    for (uint32_t i = root; i < nodes[root].end && !ferror(d->t->file); i++) {
        if (i > root) {
            for (uint32_t above = i - 1; above != nodes[i].parent; above = nodes[above].parent) depth--;
            depth++;
        }
        enum style style = i == root ? STYLE_BOLD : STYLE_PLAIN;
        print_numbers(d, nodes[i].values, &nodes[i], true, style);
        print_guides(d, depth, i == root || nodes[i].end == nodes[nodes[i].parent].end, true);
        size_t room = terminal_room(d->t, d->numbers_width + guides_width(d, depth), LEAST_NAME_COLUMNS);
        char *text = node_text(d, i, room, room);
        terminal_write(d->t, style, text);
        end_row(d, i, room - terminal_text_width(text));
        free(text);
    }
}

enum { ELIDED = -1, MAX_SHOWN = 2 * (LONG_RUN + 3) + 1 };

/* The nodes of a run that are worth naming, in order, with ELIDED for each stretch of the others. */
static size_t choose_shown(const struct drawing *d, const struct fold_row *row, int64_t shown[MAX_SHOWN])
{
    const struct tree_node *nodes = d->tree->nodes;
    size_t length = 1, own_count = 0;
    for (uint32_t at = row->tail; at != row->head; at = nodes[at].parent) length++;
    struct step {
        uint32_t node;
        bool runtime, own;
    } *steps = memory_zeroed(length, sizeof *steps);
    uint32_t at = row->tail;
    for (size_t i = length; i-- > 0; at = nodes[at].parent) {
        bool runtime = !nodes[at].label && runtime_has_frame(stack_frame_of(d, at));
        steps[i] =
            (struct step){at, runtime, nodes[at].label || (!runtime && !stack_frame_is_unnamed(stack_frame_of(d, at)))};
        own_count += steps[i].own;
    }

    /* The end that is nearer to the allocation tells more. */
    size_t leading = d->run_length / 2 - !d->layout->inverted, trailing = d->run_length - 1 - leading, count = 0,
           rank = 0;
    for (size_t i = 0; i < length; i++) {
        bool is_end = i == length - 1 || (i == 0 && !steps[i].runtime);
        bool keep = steps[i].own ? own_count <= d->run_length || rank < leading || rank >= own_count - trailing
                                 : is_end && (!steps[i].runtime || !own_count);
        /* The call into the library tells apart the runs that begin inside it. */
        keep |= d->layout->inverted && !rank && i + 1 < length && steps[i].runtime && steps[i + 1].own;
        rank += steps[i].own;
        if (keep)
            shown[count++] = steps[i].node;
        else if (!count || shown[count - 1] != ELIDED)
            shown[count++] = ELIDED;
    }
    if (row->hides && !nodes[row->tail].label && shown[count - 1] != ELIDED) shown[count++] = ELIDED;
    free(steps);
    return count;
}

/* Returns how many lines the row takes, and prints them if asked to. */
static size_t lay_out_row(struct drawing *d, const struct fold_row *row, bool print)
{
    const struct terminal *t = d->t;
    enum style style = row->rest ? STYLE_DIM : row->depth ? STYLE_PLAIN : STYLE_BOLD;
    if (print) {
        print_numbers(d, row->values, &d->tree->nodes[row->tail], !row->rest, style);
        print_guides(d, row->depth, row->last, true);
        if (row->rest) terminal_line(t, style, "%s smaller branches", terminal_ellipsis(t));
    }
    if (row->rest) return 1;

    size_t margin = d->numbers_width + guides_width(d, row->depth);
    size_t room = terminal_room(t, margin, LEAST_NAME_COLUMNS);
    size_t wrap = t->width == TERMINAL_UNLIMITED && margin < PIPE_COLUMNS ? PIPE_COLUMNS - margin : room;
    const char *arrow = d->layout->inverted ? "< " : "> ";
    size_t ellipsis_room = 3 + terminal_text_width(terminal_ellipsis(t));
    int64_t shown[MAX_SHOWN], last_named = ELIDED;
    size_t count = choose_shown(d, row, shown), lines = 1, used = 0;
    for (size_t i = 0; i < count; i++) {
        /* An ellipsis stays on the line of the name before it, or at the very start of the one after it. */
        bool elided = shown[i] == ELIDED, glued = elided || i == 0 || (i == 1 && shown[0] == ELIDED);
        size_t after = i + 1 < count && shown[i + 1] == ELIDED ? ellipsis_room : 0;
        size_t before = i == 0 ? 0 : glued ? used + 3 : 2;
        char *text = elided ? memory_copy(terminal_ellipsis(t))
                            : node_text(d, (uint32_t)shown[i], FOLDED_NAME_COLUMNS, room - before - after);
        size_t width = terminal_text_width(text);
        bool wraps = !glued && used + 3 + width + after > wrap;
        if (print && wraps) {
            terminal_newline(t);
            terminal_spaces(t, d->numbers_width);
            print_guides(d, row->depth, row->last, false);
        }
        if (print && i) terminal_print(t, STYLE_DIM, "%s%s", wraps ? "" : " ", arrow);
        if (print) terminal_write(t, elided ? STYLE_DIM : style, text);
        d->left_out |= print && elided;
        used = wraps ? 2 + width : used + (i ? 3 : 0) + width;
        lines += wraps;
        if (!elided) last_named = shown[i];
        free(text);
    }
    if (print)
        end_row(d, last_named == ELIDED ? row->tail : (uint32_t)last_named,
                last_named == ELIDED || used > wrap ? 0 : wrap - used);
    return lines;
}

static double threshold_at(int level)
{
    double threshold = level ? 0.001 : 0;
    for (int i = 1; i < level; i++) threshold *= 1.4;
    return threshold;
}

/* How many lines a root takes at each threshold. */
struct root_plan {
    uint32_t root;
    size_t lines[LEVEL_COUNT];
    int level; /* The one chosen. */
};

static int level_within(const struct root_plan *plan, size_t max_lines)
{
    int level = 0;
    while (level < LEVEL_COUNT - 1 && plan->lines[level] > max_lines) level++;
    return level;
}

static size_t count_lines(struct drawing *d, struct fold *fold, uint32_t root, int level)
{
    fold->threshold = threshold_at(level);
    if (!fold_root(fold, root)) return FOLD_MAX_ROWS;
    size_t lines = 0;
    for (size_t i = 0; i < fold->row_count; i++) lines += lay_out_row(d, &fold->rows[i], false);
    return lines;
}

/* Sets each root's level. Small roots leave the lines that they do not need to the large ones, and what is still left
 * goes to naming more of the functions in long runs. */
static void share_out_lines(struct drawing *d, struct fold *fold, struct root_plan *plans, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (int level = 0; level < LEVEL_COUNT; level++)
            plans[i].lines[level] = count_lines(d, fold, plans[i].root, level);

    size_t height = d->t->height == TERMINAL_UNLIMITED ? PIPE_LINES + OTHER_LINES : d->t->height;
    size_t budget = height > LEAST_LINES + OTHER_LINES ? height - OTHER_LINES : LEAST_LINES;
    size_t total = SIZE_MAX;
    for (size_t most = budget < FOLD_MAX_ROWS ? budget : FOLD_MAX_ROWS - 1; most && total > budget; most--) {
        total = 0;
        for (size_t i = 0; i < count; i++) {
            plans[i].level = level_within(&plans[i], most);
            total += plans[i].lines[plans[i].level];
        }
    }
    for (d->run_length = LONG_RUN; d->run_length > SHORT_RUN; d->run_length /= 2) {
        total = 0;
        for (size_t i = 0; i < count; i++) total += count_lines(d, fold, plans[i].root, plans[i].level);
        if (total <= budget) break;
    }
}

bool tree_text_print(const struct terminal *t, const struct tree *tree, const struct tree_layout *layout)
{
    struct drawing d = {.t = t, .tree = tree, .layout = layout, .run_length = SHORT_RUN};
    measure(&d);
    for (size_t c = 0; c < layout->column_count; c++)
        terminal_print(t, STYLE_DIM, "%*s%*s  ", (int)d.widths[c], heading_of(layout, layout->columns[c]),
                       (int)d.error_widths[c], "");
    terminal_line(t, STYLE_DIM, layout->inverted ? "%s < CALLER" : "CALLER > %s",
                  layout->of_modules ? "MODULE" : "FUNCTION");

    struct fold *fold = memory_zeroed(1, sizeof *fold);
    bool *closed = fold_find_closed(tree, layout->inverted);
    fold->tree = tree;
    fold->closed = closed;
    memcpy(fold->weights, layout->weights, sizeof fold->weights);
    struct root_plan *plans = NULL;
    size_t count = 0, capacity = 0;
    for (int custom = 0; custom <= 1; custom++) {
        for (uint32_t root = 0; root < tree->node_count; root = tree->nodes[root].end) {
            if (tree->nodes[root].custom != custom) continue;
            plans = memory_reserve(plans, &capacity, count + 1, sizeof *plans);
            plans[count++] = (struct root_plan){.root = root};
        }
    }

    if (!layout->whole) share_out_lines(&d, fold, plans, count);
    for (size_t i = 0; i < count; i++) {
        if (tree->nodes[plans[i].root].custom && (i == 0 || !tree->nodes[plans[i - 1].root].custom)) {
            if (i) terminal_newline(t);
            terminal_spaces(t, d.numbers_width);
            terminal_line(t, STYLE_BOLD, "Title allocators by id");
        }
        if (layout->whole) {
            print_whole(&d, plans[i].root);
            continue;
        }
        fold->threshold = threshold_at(plans[i].level);
        d.left_out |= !fold_root(fold, plans[i].root) || fold->left_out;
        for (size_t row = 0; row < fold->row_count; row++) lay_out_row(&d, &fold->rows[row], true);
    }
    free(plans);
    free(closed);
    free(fold);
    return d.left_out;
}
