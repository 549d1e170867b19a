/* frames.c: the `frames` command. */
#include <stdlib.h>
#include <string.h>

#include "proto/wire/caveats.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/input/selection.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/write/table.h"

enum { FIRST_FRAMES = 10 };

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

static int emit_page(void *writer, const Heapwire__Response *page, struct heapwire_error *err)
{
    struct json_writer *w = writer;
    if (!w->depth) {
        emit_object(w, NULL);
        emit_array(w, "frames");
    }
    for (size_t i = 0; i < page->n_frame_totals; i++) {
        const Heapwire__FrameTotals *frame = page->frame_totals[i];
        emit_object(w, NULL);
        emit_number(w, "frame", frame->frame);
        emit_number(w, "time_ns", frame->time_ns);
        emit_number(w, "duration_ns", frame->duration_ns);
        emit_number(w, "wait_ns", frame->wait_ns);
        emit_bool(w, "open", frame->open);
        answer_emit_allocators(w, frame->allocators, frame->n_allocators);
        emit_object_end(w);
    }
    int rc = page->last ? answer_check_status(page, err) : 0;
    if (rc < 0 || !page->last) return rc;
    emit_array_end(w);
    emit_number(w, "frame_count", page->status->total_count);
    answer_emit_status(w, page->status);
    emit_object_end(w);
    return 0;
}

/* Of all the frames in the range that have an end. */
struct pace {
    uint64_t count, median_ns, waiting_count, wait_ns;
    const Heapwire__FrameTotals *slowest;
};

static int ask_pace(struct invocation *call, Heapwire__Request request, struct pace *out)
{
    Heapwire__FramesQuery query = HEAPWIRE__FRAMES_QUERY__INIT;
    query.sort = SORT(DURATION);
    query.times_only = true;
    request.frames = &query;
    const Heapwire__Response *answer;
    int rc = connection_ask(call, &request, &answer);
    if (rc != 0) return rc;
    for (size_t i = 0; i < answer->n_frame_totals; i++) out->count += !answer->frame_totals[i]->open;
    for (size_t i = 0, rank = 0; i < answer->n_frame_totals; i++) {
        const Heapwire__FrameTotals *frame = answer->frame_totals[i];
        out->waiting_count += frame->wait_ns != 0;
        out->wait_ns += frame->wait_ns;
        if (frame->open) continue;
        if (rank == 0) out->slowest = frame;
        if (rank++ == out->count / 2) out->median_ns = frame->duration_ns;
    }
    return 0;
}

static void add_rows(struct table *table, const Heapwire__FrameTotals *frame)
{
    bool has_heap = false;
    for (size_t i = 0; i == 0 || i < frame->n_allocators; i++) {
        const Heapwire__AllocatorTotals *a = frame->n_allocators ? frame->allocators[i] : NULL;
        if (a && has_heap && answer_is_windows_heap(a->allocator)) continue; /* `heap` has them all. */
        has_heap |= a && strcmp(a->allocator, "heap") == 0;
        table_add(table, STYLE_BOLD, i ? "" : format_id(frame->frame).text);
        table_add(table, STYLE_PLAIN, i ? "" : format_time(frame->time_ns).text);
        table_take(table, STYLE_PLAIN,
                   i ? memory_copy("")
                     : memory_format("%s%s", frame->open ? "at least " : "", format_duration(frame->duration_ns).text));
        table_add(table, STYLE_WARNING, i || !frame->wait_ns ? "" : format_duration(frame->wait_ns).text);
        const Heapwire__Totals *totals = answer_totals(a ? a->totals : NULL);
        table_take(table, STYLE_PLAIN, a ? format_allocator(a->allocator, a->name) : memory_copy("-"));
        table_add(table, STYLE_PLAIN, format_count(totals->allocation_count).text);
        table_add(table, STYLE_PLAIN, format_size(totals->allocated_bytes).text);
        table_add(table, totals->unfreed_bytes ? STYLE_UNFREED : STYLE_DIM, format_size(totals->unfreed_bytes).text);
    }
}

static void print_table(const struct terminal *t, const Heapwire__Response *answer)
{
    static const struct table_column columns[] = {
        {"FRAME", TABLE_RIGHT, 0},      {"TIME", TABLE_RIGHT, 2},        {"DURATION", TABLE_RIGHT, 0},
        {"AGENT WAIT", TABLE_RIGHT, 0}, {"ALLOCATOR", TABLE_SHRINKS, 0}, {"ALLOCS", TABLE_RIGHT, 0},
        {"ALLOCATED", TABLE_RIGHT, 0},  {"UNFREED", TABLE_RIGHT, 1},     {0},
    };
    struct table table = table_begin(t, columns, 0);
    for (size_t i = 0; i < answer->n_frame_totals; i++) add_rows(&table, answer->frame_totals[i]);
    table_flush(&table);
    terminal_newline(t);
}

static void print_next(struct invocation *call, const Heapwire__Request *request, const Heapwire__Status *status,
                       const Heapwire__FrameTotals *frame)
{
    const Heapwire__Selection *s = request->selection;
    char *rest = memory_format(" --from frame:%s", format_id(frame->frame).text);
    if (!frame->open && caveat_applies(CAVEAT_EVENTS_LOST, status)) /* The next frame's start may be lost in a gap. */
        memory_append(&rest, " --to %sns", format_id(frame->time_ns + frame->duration_ns).text);
    else if (!frame->open)
        memory_append(&rest, " --to frame:%s", format_id(frame->frame + 1).text);
    Heapwire__FramesQuery__Sort sort = request->frames->sort;
    if (sort != SORT(UNFREED_BYTES) && sort != SORT(UNFREED_COUNT))
        memory_append(&rest, " --sort %s", sort == SORT(ALLOCATED_BYTES) ? "allocated_bytes" : "allocation_count");
    if (!*s->from_time && !*s->to_time) memory_append(&rest, "%s", answer_selection(call));
    const char *reason = invocation_keep(call, memory_format("What frame %s allocated:", format_id(frame->frame).text));
    answer_print_next(&call->out, reason,
                      answer_command(call, "tree", status->session_id, invocation_keep(call, rest)));
}

static void print_report(struct invocation *call, const Heapwire__Request *request, const Heapwire__Response *answer,
                         const struct pace *pace)
{
    const struct terminal *t = &call->out;
    const Heapwire__Status *status = answer->status;
    answer_print_heading(t, status);
    if (!answer->n_frame_totals) {
        terminal_paragraph(t, STYLE_PLAIN, 0, "No frame starts here. A title starts each with heapwire_frame().");
        answer_print_warnings(t, status);
        return;
    }
    print_table(t, answer);
    if (pace->slowest)
        terminal_paragraph(t, STYLE_PLAIN, 0, "The median frame took %s, and the slowest, frame %s, took %s.",
                           format_duration(pace->median_ns).text, format_id(pace->slowest->frame).text,
                           format_duration(pace->slowest->duration_ns).text);
    if (pace->waiting_count)
        terminal_paragraph(t, STYLE_WARNING, 0,
                           "The agent made %s wait for %s in all, which the title would not do without heapwire. "
                           "--sort wait lists them, and a larger HEAPWIRE_BUFFER helps.",
                           format_counted(pace->waiting_count, "frame").text, format_duration(pace->wait_ns).text);
    bool is_sorted = request->frames->sort != SORT(FRAME);
    if (status->truncated)
        terminal_paragraph(t, STYLE_DIM, 0, "The first %zu of %s. Add %s--limit N for more, or --all for every frame.",
                           answer->n_frame_totals, format_counted(status->total_count, "frame").text,
                           is_sorted ? "" : "--sort duration for the slowest, ");
    bool wants_slowest = pace->slowest && (!is_sorted || request->frames->sort == SORT(DURATION));
    print_next(call, request, status, wants_slowest ? pace->slowest : answer->frame_totals[0]);
    answer_print_warnings(t, status);
}

static int run(struct invocation *call)
{
    bool all = false;
    char *sort_name = NULL;
    struct option_number limit = {0};
    const struct option_spec options[] = {
        {"sort", OPTION_TEXT, &sort_name, "COLUMN",
         "frame (the default); or, largest first, duration, wait, allocation_count, allocated_bytes, unfreed_count or "
         "unfreed_bytes"},
        {"limit", OPTION_COUNT, &limit, "N", "Show N frames (0 for all; text has 10 by default)"},
        {"all", OPTION_FLAG, &all, NULL, "Show every frame"},
        {0},
    };
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    int sort = SORT(FRAME);
    int rc = selection_parse(call, options, SELECTION_WHOLE, &request);
    if (rc == 0 && sort_name) rc = options_choose("--sort", sort_name, sorts, &sort, call->err);
    if (rc < 0) return rc;

    Heapwire__FramesQuery query = HEAPWIRE__FRAMES_QUERY__INIT;
    query.sort = (Heapwire__FramesQuery__Sort)sort;
    query.limit = limit.given || all || call->json ? limit.value : FIRST_FRAMES;
    request.query_case = HEAPWIRE__REQUEST__QUERY_FRAMES;
    request.frames = &query;
    if (call->json) return connection_stream(call, &request, emit_page, &(struct json_writer){.file = stdout});

    const Heapwire__Response *answer;
    struct pace pace = {0};
    rc = connection_ask_range(call, &request, &answer);
    if (rc == 0) rc = ask_pace(call, request, &pace);
    if (rc == 0) print_report(call, &request, answer, &pace);
    return rc;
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
    .run = run,
};
