/* growth.c: the `growth` command. */
#include <stdlib.h>
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/output/stack.h"

#define TREND(name) HEAPWIRE__GROWTH__TREND__TREND_##name

/* A longer series is shown by this many values from each end. */
enum { FIRST_STACKS = 5, END_VALUES = 4 };

static struct {
    char *every;
    struct option_number limit, depth;
    bool all;
} given;

static const struct option_spec options[] = {
    {"every", OPTION_TEXT, &given.every, "CYCLE", .help = "mark:NAME for each use of a mark, or a time such as 10s"},
    {"limit", OPTION_COUNT, &given.limit, "N",
     .help = "Show N stacks (0 for all; text has the first 5 growers by default)"},
    {"depth", OPTION_COUNT, &given.depth, "N", .help = "Show N frames of each (0 for all; text has 8 by default)"},
    {"all", OPTION_FLAG, &given.all, .help = "Show every stack, growing or not, with every value and frame"},
    {0},
};

struct report {
    struct invocation *call;
    const Heapwire__Response *answer;
    struct stack_frames stack_frames;
    struct json_writer json;
    size_t max_stacks;
    struct stack_style style;
    bool only_growers, has_reached_groups;
};

static void begin_groups(struct report *r)
{
    if (r->has_reached_groups) return;
    r->has_reached_groups = true;
    emit_array_end(&r->json);
    emit_array(&r->json, "groups");
}

static int emit_page(void *report, const Heapwire__Response *page, struct heapwire_error *err)
{
    (void)err;
    struct report *r = report;
    struct json_writer *w = &r->json;
    if (!w->depth) {
        emit_object(w, NULL);
        emit_array(w, "stacks");
    }
    stack_frames_add(&r->stack_frames, page);
    for (size_t i = 0; i < page->n_growth; i++) {
        const Heapwire__Growth *g = page->growth[i];
        if (g->stack_count) begin_groups(r);
        emit_object(w, NULL);
        emit_string(w, "allocator", g->allocator);
        stack_emit(w, &r->stack_frames, stack_innermost((struct stack){g->stack, g->n_stack}, r->style.max_depth));
        emit_numbers(w, "live_bytes", g->live_bytes, g->n_live_bytes);
        emit_string(w, "trend", g->trend == TREND(STEADY) ? "steady" : g->trend == TREND(UNEVEN) ? "uneven" : "none");
        emit_signed(w, "growth_per_cycle", g->growth_per_cycle);
        emit_number(w, "growing_cycle_count", g->growing_cycle_count);
        emit_number(w, "replaced_bytes", g->replaced_bytes);
        if (g->n_live_bytes_error) emit_numbers(w, "live_bytes_error", g->live_bytes_error, g->n_live_bytes_error);
        estimate_emit_error(w, "growth_per_cycle_error", g->growth_per_cycle_error);
        if (g->stack_count) emit_number(w, "stack_count", g->stack_count);
        emit_object_end(w);
    }
    if (!page->last) return 0;
    begin_groups(r);
    emit_array_end(w);
    emit_numbers(w, "times_ns", page->moments, page->n_moments);
    emit_number(w, "stack_count", page->status->total_count);
    answer_emit_status(w, page->status);
    emit_object_end(w);
    return 0;
}

static void print_series(const struct terminal *t, const Heapwire__Growth *g, bool brief)
{
    char *text = memory_copy("");
    for (size_t i = 0; i < g->n_live_bytes; i++) {
        if (brief && i == END_VALUES && g->n_live_bytes > 2 * END_VALUES + 1) {
            memory_append(&text, ", %s", terminal_ellipsis(t));
            i = g->n_live_bytes - END_VALUES;
        }
        memory_append(&text, "%s%s", i ? ", " : "",
                      format_estimate(format_size(g->live_bytes[i]), g->n_live_bytes_error).text);
    }
    terminal_write(t, STYLE_DIM, "    live: ");
    terminal_paragraph(t, STYLE_PLAIN, sizeof "    live:", "%s", text);
    free(text);
}

/* Returns whether frames were left out. */
static bool print_stack(const struct report *r, const Heapwire__Growth *g, size_t index)
{
    const struct terminal *t = &r->call->out;
    bool shrinks = g->growth_per_cycle < 0;
    uint64_t bytes = shrinks ? 0 - (uint64_t)g->growth_per_cycle : (uint64_t)g->growth_per_cycle;
    size_t cycle_count = g->n_live_bytes ? g->n_live_bytes - 1 : 0;

    stack_print_rank(t, index, g->allocator, g->allocator_name, 56);
    if (g->trend == TREND(NONE)) terminal_write(t, STYLE_PLAIN, "no grower; ");
    terminal_print(t, g->trend == TREND(NONE) ? STYLE_PLAIN : STYLE_UNFREED, "%s%c%s",
                   g->growth_per_cycle_error ? "~" : "", shrinks ? '-' : '+', format_size(bytes).text);
    if (g->growth_per_cycle_error)
        terminal_print(t, STYLE_PLAIN, " %s", estimate_error(t, g->growth_per_cycle_error, format_size).text);
    terminal_line(t, STYLE_PLAIN, " per cycle, grew in %s of %s", format_count(g->growing_cycle_count).text,
                  format_count(cycle_count).text);
    print_series(t, g, !given.all);
    if (g->replaced_bytes)
        terminal_line(t, STYLE_DIM, "    %s of that rise only replaced blocks from before the capture",
                      format_size(g->replaced_bytes).text);
    bool stacks_shortened = stack_print(t, &r->stack_frames, (struct stack){g->stack, g->n_stack}, 4, r->style);
    if (g->stack_count)
        terminal_line(t, STYLE_DIM, "    in %s stacks together, whose callers differ",
                      format_count(g->stack_count).text);
    return stacks_shortened;
}

static bool are_equal(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return a_bytes == b_bytes && (!a_bytes || memcmp(a, b, a_bytes) == 0);
}

/* Pages that are reserved and committed in one call would otherwise take two of the first places. */
static bool repeats_virtual(const Heapwire__Response *answer, const Heapwire__Growth *g)
{
    for (size_t i = 0; strcmp(g->allocator, "reserved") == 0 && i < answer->n_growth; i++) {
        const Heapwire__Growth *other = answer->growth[i];
        if (strcmp(other->allocator, "virtual") == 0 &&
            are_equal(g->stack, g->n_stack * sizeof *g->stack, other->stack, other->n_stack * sizeof *g->stack) &&
            are_equal(g->live_bytes, g->n_live_bytes * sizeof *g->live_bytes, other->live_bytes,
                      other->n_live_bytes * sizeof *g->live_bytes))
            return true;
    }
    return false;
}

/* The answer has the stacks and then the groups, and this goes through both as one ranking. */
struct ranking {
    size_t next_stack, stacks_end, next_group;
};

static const Heapwire__Growth *next_ranked(const struct report *r, struct ranking *at)
{
    Heapwire__Growth *const *all = r->answer->growth;
    for (;;) {
        const Heapwire__Growth *stack = at->next_stack < at->stacks_end ? all[at->next_stack] : NULL;
        const Heapwire__Growth *group = at->next_group < r->answer->n_growth ? all[at->next_group] : NULL;
        if (!stack && !group) return NULL;
        bool group_leads =
            group && (!stack || group->trend > stack->trend ||
                      (group->trend == stack->trend && group->growth_per_cycle > stack->growth_per_cycle));
        const Heapwire__Growth *g = all[group_leads ? at->next_group++ : at->next_stack++];
        if (!r->only_growers || !repeats_virtual(r->answer, g)) return g;
    }
}

static void print_report(const struct report *r)
{
    const struct terminal *t = &r->call->out;
    const Heapwire__Response *answer = r->answer;
    answer_print_heading(t, answer->status);
    if (answer->n_moments)
        terminal_paragraph(t, STYLE_PLAIN, 0, "Live bytes at %s, every %s from %s to %s.",
                           format_counted(answer->n_moments, "moment").text, given.every,
                           format_time(answer->moments[0]).text,
                           format_time(answer->moments[answer->n_moments - 1]).text);
    else
        terminal_paragraph(t, STYLE_PLAIN, 0, "Every %s gives no moment in this range.", given.every);

    struct ranking at = {0};
    while (at.stacks_end < answer->n_growth && !answer->growth[at.stacks_end]->stack_count) at.stacks_end++;
    at.next_group = at.stacks_end;
    size_t count = 0;
    bool stacks_shortened = false;
    const Heapwire__Growth *g;
    while ((g = next_ranked(r, &at)) && count != r->max_stacks && !ferror(stdout)) {
        if (r->only_growers && g->trend == TREND(NONE)) break;
        stacks_shortened |= print_stack(r, g, count++);
    }
    bool more_grow = g && g->trend != TREND(NONE);
    uint64_t other_count = answer->status->total_count - at.next_stack + (g && !g->stack_count);
    if (more_grow || other_count || stacks_shortened) terminal_newline(t);
    if (more_grow)
        terminal_paragraph(t, STYLE_DIM, 0, "More stacks grow. Add --limit N for them, or --all for everything.");
    else if (other_count && answer->n_moments > 2)
        terminal_paragraph(t, count ? STYLE_DIM : STYLE_GOOD, 0, "No %sstack keeps growing%s. Add --all for the %s%s.",
                           count ? "other " : "", answer->status->sample_bytes ? " by more than its noise" : "",
                           count ? "other " : "", format_counted(other_count, "stack").text);
    else if (other_count)
        terminal_paragraph(t, STYLE_DIM, 0, "Add --all for the %s.", format_counted(other_count, "stack").text);
    if (stacks_shortened) terminal_line(t, STYLE_DIM, "Add --depth 0 for whole stacks.");
    stack_print_symbol_advice(t, &r->stack_frames);
    answer_print_warnings(t, answer->status);
}

static int run(struct invocation *call)
{
    if (!given.every) return error_set(call->err, HEAPWIRE_EINVALID, "growth needs --every mark:NAME, or --every 10s");

    bool whole = given.all || call->json;
    struct report r = {.call = call, .json.file = stdout, .style = stack_choose_style(given.depth, whole)};
    r.only_growers = !given.limit.given && !whole;
    r.max_stacks = r.only_growers ? FIRST_STACKS : given.limit.value;

    Heapwire__GrowthQuery query = HEAPWIRE__GROWTH_QUERY__INIT;
    query.every = given.every;
    query.groups = true;
    /* In text, one more tells whether further stacks grow, and each of the first may be repeated as `reserved`. */
    query.limit = (r.only_growers ? 2 : 1) * r.max_stacks + (r.max_stacks && !call->json);
    if (!r.max_stacks) r.max_stacks = SIZE_MAX;
    int rc = call->json ? connection_stream(call, &query.base, emit_page, &r)
                        : connection_ask_range(call, &query.base, &r.answer);
    if (rc == 0 && !call->json) {
        stack_frames_add(&r.stack_frames, r.answer);
        print_report(&r);
    }
    stack_frames_release(&r.stack_frames);
    return rc;
}

const struct command command_growth = {
    .name = "growth",
    .arguments = "[S] --every CYCLE",
    .max_words = 1,
    .summary = "Show the stacks whose live bytes grow with each reload, or over time",
    .details =
        "It compares what is live at each moment, so it also finds memory that is freed at exit. Stacks that grow "
        "in every cycle come first, and a cache that fills and then holds is no grower. --from and --to choose "
        "the moments, and both ends count.",
    .examples = "heapwire growth --every mark:reload\nheapwire growth --every 10s --from 1m --allocator heap",
    .options = options,
    .selection = SELECTION_STACKS,
    .run = run,
};
