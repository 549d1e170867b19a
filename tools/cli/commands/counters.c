/* counters.c: the `counters` command. */
#include <stdlib.h>

#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/write/plot.h"

enum { MAX_BUCKETS = 100000 };

static struct {
    struct option_number buckets;
} given;

static const struct option_spec options[] = {
    {"buckets", OPTION_COUNT, &given.buckets, "N", .help = "Divide the range into N parts (default: what fits, or 60)"},
    {0},
};

static void emit_answer(const Heapwire__Response *answer)
{
    struct json_writer w = {.file = stdout};
    emit_object(&w, NULL);
    emit_number(&w, "bucket_ns", answer->status->bucket_ns);
    emit_array(&w, "allocators");
    for (size_t i = 0; i < answer->n_counters; i++) {
        const Heapwire__Counters *c = answer->counters[i];
        emit_object(&w, NULL);
        emit_string(&w, "allocator", c->allocator);
        emit_string(&w, "name", c->name);
        emit_number(&w, "peak_bytes", c->peak_bytes);
        emit_number(&w, "peak_ns", c->peak_ns);
        emit_numbers(&w, "allocation_count", c->allocation_count, c->n_allocation_count);
        emit_numbers(&w, "free_count", c->free_count, c->n_free_count);
        emit_numbers(&w, "memory_usage", c->memory_usage, c->n_memory_usage);
        emit_numbers(&w, "unfreed_count", c->unfreed_count, c->n_unfreed_count);
        emit_numbers(&w, "unfreed_bytes", c->unfreed_bytes, c->n_unfreed_bytes);
        if (c->peak_bytes_error) {
            emit_number(&w, "peak_bytes_error", c->peak_bytes_error);
            emit_numbers(&w, "memory_usage_error", c->memory_usage_error, c->n_memory_usage_error);
            emit_numbers(&w, "unfreed_bytes_error", c->unfreed_bytes_error, c->n_unfreed_bytes_error);
        }
        emit_object_end(&w);
    }
    emit_array_end(&w);
    emit_array(&w, "process");
    for (size_t i = 0; i < answer->n_process_counters; i++) {
        const Heapwire__ProcessCounter *c = answer->process_counters[i];
        emit_object(&w, NULL);
        emit_string(&w, "name", c->name);
        emit_number(&w, "peak_bytes", c->peak_bytes);
        emit_number(&w, "peak_ns", c->peak_ns);
        emit_numbers(&w, "memory_usage", c->usage, c->n_usage);
        emit_object_end(&w);
    }
    emit_array_end(&w);
    answer_emit_status(&w, answer->status);
    emit_object_end(&w);
}

/* Buckets [first, end), and the unfreed bytes that were allocated in them. */
struct stretch {
    size_t first, end;
    uint64_t size_bytes;
};

static struct stretch shortest_stretch(const uint64_t *values, size_t count, uint64_t least_bytes)
{
    struct stretch best = {0, SIZE_MAX, 0}, s = {0};
    while (s.end < count) {
        s.size_bytes += values[s.end++];
        while (s.first + 1 < s.end && s.size_bytes - values[s.first] >= least_bytes) s.size_bytes -= values[s.first++];
        if (s.size_bytes >= least_bytes && s.end - s.first < best.end - best.first) best = s;
    }
    return best;
}

/* Where the unfreed bytes were made: nearly all of them, so that a little from start-up does not blur the picture, but
 * with the thin ends of the same bump. */
static struct stretch find_leak(const uint64_t *values, size_t count, uint64_t total_bytes)
{
    struct stretch core = shortest_stretch(values, count, total_bytes - total_bytes / 10);
    struct stretch wider = shortest_stretch(values, count, total_bytes - total_bytes / 1000);
    return wider.end - wider.first <= 2 * (core.end - core.first) ? wider : core;
}

static void print_leak(struct invocation *call, const Heapwire__Status *status, const Heapwire__Counters *c)
{
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < c->n_unfreed_bytes; i++) total_bytes += c->unfreed_bytes[i];
    if (!total_bytes) return;
    struct stretch leak = find_leak(c->unfreed_bytes, c->n_unfreed_bytes, total_bytes);

    /* Round outwards, to numbers that are easy to type. */
    uint64_t unit_ns = 1;
    while (unit_ns <= status->bucket_ns / 10) unit_ns *= 10;
    uint64_t from_ns = (status->from_ns + leak.first * status->bucket_ns) / unit_ns * unit_ns;
    uint64_t to_ns = (status->from_ns + leak.end * status->bucket_ns + unit_ns - 1) / unit_ns * unit_ns;
    /* A stretch that is most of the range points nowhere. */
    if (to_ns - from_ns > (status->to_ns - status->from_ns) / 4 * 3) return;
    char *rest = memory_format(" --allocator %s --from %s --to %s", c->allocator, format_exact_time(from_ns).text,
                               to_ns >= status->duration_ns ? "end" : format_exact_time(to_ns).text);
    if (*call->selection->at_time)
        memory_append(&rest, " --at %s", (char *)invocation_keep(call, format_shell_word(call->selection->at_time)));

    const struct terminal *t = &call->out;
    terminal_spaces(t, 2);
    if (leak.size_bytes == total_bytes)
        terminal_print(t, STYLE_PLAIN, "All");
    else
        terminal_print(t, STYLE_PLAIN, "%.0f%%",
                       (double)(uint64_t)(100.0 * (double)leak.size_bytes / (double)total_bytes));
    terminal_line(t, STYLE_PLAIN, " of the %s %s was allocated from %s to %s:", answer_unfreed_words(call).word,
                  format_estimate(format_size(total_bytes), c->peak_bytes_error).text, format_exact_time(from_ns).text,
                  to_ns >= status->duration_ns ? "the end" : format_exact_time(to_ns).text);
    terminal_line(t, STYLE_COMMAND, "  %s", answer_command(call, "tree", status->session_id, rest));
    free(rest);
}

static void print_allocator(const struct plot *p, struct answer_words unfreed, const Heapwire__Counters *c,
                            size_t lines)
{
    const struct terminal *t = p->terminal;
    char *name = format_allocator(c->allocator, c->name), *fitted = terminal_fit(t, name, terminal_room(t, 36, 20));
    terminal_write(t, STYLE_BOLD, fitted);
    terminal_line(t, STYLE_PLAIN, "%s, peak %s at %s", c->peak_bytes_error ? ", all estimates" : "",
                  estimate_size(t, c->peak_bytes, c->peak_bytes_error).text, format_time(c->peak_ns).text);
    free(fitted);
    free(name);

    char *count_label = memory_format("%s count", unfreed.word), *bytes_label = memory_format("%s bytes", unfreed.word);
    plot_print_series(
        p, (struct plot_series){"allocations/s", PLOT_RATE, STYLE_PLOT, c->allocation_count, c->n_allocation_count},
        (lines + 1) / 2);
    plot_print_series(p, (struct plot_series){"frees/s", PLOT_RATE, STYLE_PLOT, c->free_count, c->n_free_count},
                      (lines + 1) / 2);
    plot_print_series(
        p, (struct plot_series){"memory usage", PLOT_LEVEL, STYLE_GOOD, c->memory_usage, c->n_memory_usage}, lines);
    plot_print_series(
        p, (struct plot_series){count_label, PLOT_COUNT, STYLE_WARNING, c->unfreed_count, c->n_unfreed_count},
        (lines + 1) / 2);
    plot_print_series(
        p, (struct plot_series){bytes_label, PLOT_BYTES, STYLE_UNFREED, c->unfreed_bytes, c->n_unfreed_bytes}, lines);
    plot_print_axis(p);
    free(count_label);
    free(bytes_label);
}

static void print_process(const struct plot *p, const Heapwire__Response *answer, size_t lines)
{
    const struct terminal *t = p->terminal;
    if (!answer->n_process_counters) return;
    terminal_write(t, STYLE_BOLD, "process");
    terminal_line(t, STYLE_PLAIN, ", as the OS sees it, with heapwire's agent");
    for (size_t i = 0; i < answer->n_process_counters; i++) {
        const Heapwire__ProcessCounter *c = answer->process_counters[i];
        plot_print_series(p, (struct plot_series){c->name, PLOT_LEVEL, STYLE_GOOD, c->usage, c->n_usage}, lines);
    }
    plot_print_axis(p);
    terminal_newline(t);
}

static void print_answer(struct invocation *call, const Heapwire__Response *answer)
{
    const struct terminal *t = &call->out;
    const Heapwire__Status *status = answer->status;
    answer_print_heading(t, status);
    size_t bucket_count = answer->n_counters ? answer->counters[0]->n_memory_usage : 0;
    if (!bucket_count && answer->n_process_counters) bucket_count = answer->process_counters[0]->n_usage;
    if (!answer->n_counters) answer_print_empty(call, status, "allocations");
    if (bucket_count && status->bucket_ns) {
        if (!answer->n_counters) terminal_newline(t);
        struct plot p = plot_begin(t, status->from_ns, status->to_ns, status->bucket_ns, bucket_count);
        for (size_t i = 0; i < answer->n_counters; i++) {
            print_allocator(&p, answer_unfreed_words(call), answer->counters[i],
                            answer->n_counters == 1   ? 4
                            : answer->n_counters == 2 ? 2
                                                      : 1);
            print_leak(call, status, answer->counters[i]);
            terminal_newline(t);
        }
        print_process(&p, answer, answer->n_counters > 1 ? 1 : 2);
        char *note = memory_format("A bar is %s, and a plot's number is its tallest.",
                                   format_duration(p.bucket_ns * p.buckets_per_bar).text);
        if (answer->n_counters)
            memory_append(&note, " %s allocations stand where they were made.", answer_unfreed_words(call).capitalized);
        if (answer->n_counters > 1) memory_append(&note, " Add --allocator A for larger plots.");
        terminal_paragraph(t, STYLE_DIM, 0, "%s", note);
        free(note);
    }
    answer_print_warnings(t, status);
}

static int run(struct invocation *call)
{
    if (given.buckets.given && (given.buckets.value < 1 || given.buckets.value > MAX_BUCKETS))
        return error_set(call->err, HEAPWIRE_EINVALID, "--buckets: must be from 1 to %d", MAX_BUCKETS);

    Heapwire__CountersQuery query = HEAPWIRE__COUNTERS_QUERY__INIT;
    query.bucket_count = (uint32_t)(given.buckets.given || call->json ? given.buckets.value : plot_room(&call->out));
    const Heapwire__Response *answer = NULL;
    TRY(connection_ask_range(call, &query.base, &answer));
    if (call->json)
        emit_answer(answer);
    else
        print_answer(call, answer);
    return 0;
}

const struct command command_counters = {
    .name = "counters",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Plot event rate, memory usage and unfreed allocations",
    .details = "Unfreed allocations are plotted at the time they were made, which shows when a leak happened. The "
               "resident and private bytes of the whole process follow. What they have beyond the allocators is "
               "fragmentation, or memory that heapwire cannot see.",
    .examples = "heapwire counters --allocator virtual\nheapwire counters game --from 1:30 --to 2:00",
    .options = options,
    .selection = SELECTION_RANGE,
    .run = run,
};
