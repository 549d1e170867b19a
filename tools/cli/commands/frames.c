/* frames.c: the `frames` command. */
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/wire/caveats.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/session/query.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/write/table.h"

enum { FIRST_GAME_FRAMES = 10 };

#define SORT(name) HEAPWIRE__FRAMES_QUERY__SORT__SORT_##name
static const struct option_choice sorts[] = {
    {"frame", SORT(FRAME)},
    {"time", SORT(FRAME)},
    {"time_ns", SORT(FRAME)},
    {"duration", SORT(DURATION)},
    {"duration_ns", SORT(DURATION)},
    {"wait", SORT(WAIT)},
    {"wait_ns", SORT(WAIT)},
    {"allocation_count", SORT(ALLOCATION_COUNT)},
    {"count", SORT(ALLOCATION_COUNT)},
    {"allocs", SORT(ALLOCATION_COUNT)},
    {"allocated_bytes", SORT(ALLOCATED_BYTES)},
    {"allocated", SORT(ALLOCATED_BYTES)},
    {"bytes", SORT(ALLOCATED_BYTES)},
    {"unfreed_count", SORT(UNFREED_COUNT)},
    {"unfreed_bytes", SORT(UNFREED_BYTES)},
    {"unfreed", SORT(UNFREED_BYTES)},
    {0},
};

static struct {
    char *sort;
    struct option_number limit;
    bool all;
} given;

static const struct option_spec options[] = {
    {"sort", OPTION_TEXT, &given.sort, "COLUMN",
     .help =
         "frame (the default); or, largest first, duration, wait, allocation_count, allocated_bytes, unfreed_count or "
         "unfreed_bytes",
     .choices = sorts},
    {"limit", OPTION_COUNT, &given.limit, "N", .help = "Show N frames (0 for all; text has 10 by default)"},
    {"all", OPTION_FLAG, &given.all, .help = "Show every frame"},
    {0},
};

static int emit_page(void *writer, const Heapwire__Response *page, struct heapwire_error *err)
{
    (void)err;
    struct json_writer *w = writer;
    if (!w->depth) {
        emit_object(w, NULL);
        emit_array(w, "frames");
    }
    for (size_t i = 0; i < page->n_frame_totals; i++) {
        const Heapwire__FrameTotals *game_frame = page->frame_totals[i];
        emit_object(w, NULL);
        emit_number(w, "frame", game_frame->frame);
        emit_number(w, "time_ns", game_frame->time_ns);
        emit_number(w, "duration_ns", game_frame->duration_ns);
        emit_number(w, "wait_ns", game_frame->wait_ns);
        emit_bool(w, "open", game_frame->open);
        answer_emit_allocators(w, game_frame->allocators, game_frame->n_allocators);
        emit_object_end(w);
    }
    if (!page->last) return 0;
    emit_array_end(w);
    emit_number(w, "frame_count", page->status->total_count);
    answer_emit_status(w, page->status);
    emit_object_end(w);
    return 0;
}

/* Of all the frames in the range that have an end. */
struct pace {
    uint64_t count, median_ns, waiting_count, wait_ns;
    uint64_t pause_ns; /* What the snapshots in those frames account for. */
    const Heapwire__FrameTotals *slowest;
};

static uint64_t sum_pauses(Heapwire__Snapshot *const *snapshots, size_t count, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t sum_ns = 0;
    for (size_t i = 0; i < count; i++)
        if (snapshots[i]->time_ns + snapshots[i]->pause_ns >= from_ns &&
            snapshots[i]->time_ns <= to_ns + snapshots[i]->pause_ns)
            sum_ns += snapshots[i]->pause_ns;
    return sum_ns;
}

static int ask_pauses(struct invocation *call, const Heapwire__Response *frames, uint64_t *out)
{
    uint64_t from_ns = UINT64_MAX, to_ns = 0;
    for (size_t i = 0; i < frames->n_frame_totals; i++) {
        from_ns = min_u64(from_ns, frames->frame_totals[i]->time_ns);
        to_ns = max_u64(to_ns, frames->frame_totals[i]->time_ns + frames->frame_totals[i]->duration_ns);
    }
    Heapwire__InfoQuery query = HEAPWIRE__INFO_QUERY__INIT;
    const Heapwire__Session *s;
    TRY(connection_ask_session(call, &query.base, &s));
    *out = sum_pauses(s->snapshots, s->n_snapshots, from_ns, to_ns) +
           sum_pauses(s->failed_snapshots, s->n_failed_snapshots, from_ns, to_ns);
    return 0;
}

static int ask_pace(struct invocation *call, struct pace *out)
{
    Heapwire__FramesQuery query = HEAPWIRE__FRAMES_QUERY__INIT;
    query.sort = SORT(DURATION);
    query.times_only = true;
    const Heapwire__Response *answer;
    TRY(connection_ask(call, &query.base, &answer));
    for (size_t i = 0; i < answer->n_frame_totals; i++) out->count += !answer->frame_totals[i]->open;
    for (size_t i = 0, rank = 0; i < answer->n_frame_totals; i++) {
        const Heapwire__FrameTotals *game_frame = answer->frame_totals[i];
        out->waiting_count += game_frame->wait_ns != 0;
        out->wait_ns += game_frame->wait_ns;
        if (game_frame->open) continue;
        if (rank == 0) out->slowest = game_frame;
        if (rank++ == out->count / 2) out->median_ns = game_frame->duration_ns;
    }
    return out->wait_ns ? ask_pauses(call, answer, &out->pause_ns) : 0;
}

static void add_rows(struct table *table, const Heapwire__FrameTotals *game_frame)
{
    bool has_heap = false;
    for (size_t i = 0; i == 0 || i < game_frame->n_allocators; i++) {
        const Heapwire__AllocatorTotals *a = game_frame->n_allocators ? game_frame->allocators[i] : NULL;
        if (a && has_heap && query_is_windows_heap(a->allocator)) continue; /* `heap` has them all. */
        has_heap |= a && strcmp(a->allocator, "heap") == 0;
        table_add(table, STYLE_BOLD, i ? "" : format_id(game_frame->frame).text);
        table_add(table, STYLE_PLAIN, i ? "" : format_time(game_frame->time_ns).text);
        table_take(table, STYLE_PLAIN,
                   i ? memory_copy("")
                     : memory_format("%s%s", game_frame->open ? "at least " : "",
                                     format_duration(game_frame->duration_ns).text));
        table_add(table, STYLE_WARNING, i || !game_frame->wait_ns ? "" : format_duration(game_frame->wait_ns).text);
        const Heapwire__Totals *totals = query_totals(a ? a->totals : NULL);
        table_take(table, STYLE_PLAIN, a ? format_allocator(a->allocator, a->name) : memory_copy("-"));
        estimate_add_count(table, STYLE_PLAIN, totals->allocation_count, totals->allocation_count_error);
        estimate_add_size(table, STYLE_PLAIN, totals->allocated_bytes, totals->allocated_bytes_error);
        estimate_add_size(table, totals->unfreed_bytes ? STYLE_UNFREED : STYLE_DIM, totals->unfreed_bytes,
                          totals->unfreed_bytes_error);
    }
}

static void print_table(const struct invocation *call, const Heapwire__Response *answer)
{
    const struct terminal *t = &call->out;
    const struct table_column columns[] = {
        {"FRAME", TABLE_RIGHT, 0},
        {"TIME", TABLE_RIGHT, 2},
        {"DURATION", TABLE_RIGHT, 0},
        {"AGENT WAIT", TABLE_RIGHT, 0},
        {"ALLOCATOR", TABLE_SHRINKS, 0},
        {"ALLOCS", TABLE_RIGHT, 0},
        {"ALLOCATED", TABLE_RIGHT, 0},
        ESTIMATE_ERROR_COLUMN(0),
        {answer_unfreed_words(call).heading, TABLE_RIGHT, 1},
        ESTIMATE_ERROR_COLUMN(3),
        {0},
    };
    struct table table = table_begin(t, columns, 0);
    for (size_t i = 0; i < answer->n_frame_totals; i++) add_rows(&table, answer->frame_totals[i]);
    table_flush(&table);
    terminal_newline(t);
}

static void print_next(struct invocation *call, Heapwire__FramesQuery__Sort sort, const Heapwire__Status *status,
                       const Heapwire__FrameTotals *game_frame)
{
    const Heapwire__Selection *s = call->selection;
    char *rest = memory_format(" --from frame:%s", format_id(game_frame->frame).text);
    if (!game_frame->open &&
        caveat_applies(CAVEAT_EVENTS_LOST, status)) /* The next frame's start may be lost in a gap. */
        memory_append(&rest, " --to %sns", format_id(game_frame->time_ns + game_frame->duration_ns).text);
    else if (!game_frame->open)
        memory_append(&rest, " --to frame:%s", format_id(game_frame->frame + 1).text);
    if (sort != SORT(UNFREED_BYTES) && sort != SORT(UNFREED_COUNT))
        memory_append(&rest, " --sort %s", sort == SORT(ALLOCATED_BYTES) ? "allocated_bytes" : "allocation_count");
    if (!*s->from_time && !*s->to_time) memory_append(&rest, "%s", answer_selection(call));
    const char *reason =
        invocation_keep(call, memory_format("What frame %s allocated:", format_id(game_frame->frame).text));
    answer_print_next(&call->out, reason,
                      answer_command(call, "tree", status->session_id, invocation_keep(call, rest)));
}

static void print_waits(const struct terminal *t, Heapwire__FramesQuery__Sort sort, const struct pace *pace)
{
    terminal_paragraph(t, STYLE_WARNING, 0,
                       "The agent made %s wait for %s in all, which the title would not do without heapwire. %s%s",
                       format_counted(pace->waiting_count, "frame").text, format_duration(pace->wait_ns).text,
                       sort == SORT(WAIT) ? "" : "--sort wait lists them. ",
                       pace->wait_ns > pace->pause_ns ? "A larger HEAPWIRE_BUFFER helps."
                                                      : "It was taking a snapshot.");
}

static void print_report(struct invocation *call, Heapwire__FramesQuery__Sort sort, const Heapwire__Response *answer,
                         const struct pace *pace)
{
    const struct terminal *t = &call->out;
    const Heapwire__Status *status = answer->status;
    answer_print_heading(t, status);
    if (!answer->n_frame_totals) {
        bool is_narrowed = status->from_ns > 0 || status->to_ns < status->duration_ns;
        terminal_paragraph(t, STYLE_PLAIN, 0, "No frame starts here.%s",
                           is_narrowed ? "" : " A title starts each with heapwire_frame().");
        answer_print_warnings(t, status);
        return;
    }
    print_table(call, answer);
    if (pace->slowest)
        terminal_paragraph(t, STYLE_PLAIN, 0, "The median frame took %s, and the slowest, frame %s, took %s.",
                           format_duration(pace->median_ns).text, format_id(pace->slowest->frame).text,
                           format_duration(pace->slowest->duration_ns).text);
    if (pace->waiting_count) print_waits(t, sort, pace);
    bool is_sorted = sort != SORT(FRAME);
    if (status->truncated)
        terminal_paragraph(t, STYLE_DIM, 0, "The first %zu of %s. Add %s--limit N for more, or --all for every frame.",
                           answer->n_frame_totals, format_counted(status->total_count, "frame").text,
                           is_sorted ? "" : "--sort duration for the slowest, ");
    bool wants_slowest = pace->slowest && (!is_sorted || sort == SORT(DURATION));
    print_next(call, sort, status, wants_slowest ? pace->slowest : answer->frame_totals[0]);
    answer_print_warnings(t, status);
}

static int run(struct invocation *call)
{
    int sort = SORT(FRAME);
    TRY(option_choose("--sort", given.sort, sorts, &sort, call->err));

    Heapwire__FramesQuery query = HEAPWIRE__FRAMES_QUERY__INIT;
    query.sort = (Heapwire__FramesQuery__Sort)sort;
    query.limit = given.limit.given || given.all || call->json ? given.limit.value : FIRST_GAME_FRAMES;
    if (call->json) return connection_stream(call, &query.base, emit_page, &(struct json_writer){.file = stdout});

    const Heapwire__Response *answer;
    struct pace pace = {0};
    TRY(connection_ask_range(call, &query.base, &answer));
    TRY(ask_pace(call, &pace));
    print_report(call, query.sort, answer, &pace);
    return 0;
}

const struct command command_frames = {
    .name = "frames",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "List the title's frames, with their durations and what each allocated",
    .details = "A frame runs from one heapwire_frame() call to the next, and holds the allocations of every thread. "
               "The range chooses frames by their start. A sort by allocations goes by the frame's largest allocator. "
               "AGENT WAIT is time that heapwire itself made a thread wait.",
    .examples = "heapwire frames --sort duration\nheapwire frames --allocator heap --sort allocation_count --limit 3",
    .options = options,
    .selection = SELECTION_WHOLE,
    .run = run,
};
