#include "tools/cli/recording/run_headlines.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/wire/caveats.h"
#include "proto/wire/end_cause.h"
#include "proto/wire/runtime.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/session/query.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/output/names.h"
#include "tools/cli/output/stack.h"

enum { INDENT = 11, SHOWN_CALLS = 3, NAME_COLUMNS = 40, LISTED_ALLOCATORS = 3 };

/* Moves to where the text begins. A line that goes on from the one before has an empty label. */
static void begin_line(const struct terminal *t, const char *label)
{
    terminal_print(t, STYLE_BOLD, "  %-*s", INDENT - 2, label);
}

/* The caller frees it. */
static char *name_allocator(const char *allocator, const char *name)
{
    return strcmp(allocator, "heap") == 0 ? memory_copy("the heap") : format_allocator(allocator, name);
}

/* The innermost of the title's own frames. More than one, since the first is often a wrapper of malloc. */
static size_t choose_calls(const Heapwire__Response *answer, struct stack stack, const Heapwire__Frame **calls)
{
    size_t count = 0;
    for (size_t i = 0; i < stack.count && count < SHOWN_CALLS && stack.indexes[i] < answer->n_frames; i++)
        if (!runtime_has_frame(answer->frames[stack.indexes[i]])) calls[count++] = answer->frames[stack.indexes[i]];
    if (!count && stack.count && stack.indexes[0] < answer->n_frames) calls[count++] = answer->frames[stack.indexes[0]];
    return count;
}

/* As "Caller > Function", with as many callers as fit. The caller frees it. */
static char *join_calls(const struct terminal *t, const Heapwire__Frame **calls, size_t count, size_t room)
{
    char *text = names_shorten(t, calls[0]->name, min_u64(NAME_COLUMNS, room), room);
    for (size_t i = 1; i < count; i++) {
        char *caller = names_shorten(t, calls[i]->name, NAME_COLUMNS, room);
        char *longer = memory_format("%s > %s", caller, text);
        free(caller);
        bool fits = terminal_text_width(longer) <= room;
        free(fits ? text : longer);
        if (!fits) break;
        text = longer;
    }
    return text;
}

static void print_largest(const struct terminal *t, const Heapwire__Response *answer, struct stack stack,
                          uint64_t size_bytes, uint64_t error)
{
    const Heapwire__Frame *calls[SHOWN_CALLS];
    size_t count = choose_calls(answer, stack, calls);
    if (!count) return;
    char *start = memory_format(
        "%s from ", answer->status->total_count > 1 || error ? estimate_size(t, size_bytes, error).text : "all");
    char *whole_location = stack_frame_location(calls[0], false);
    char *location = terminal_fit(t, whole_location, t->width / 4);
    size_t used = INDENT + terminal_text_width(start) + 2 + terminal_text_width(location);
    char *path = join_calls(t, calls, count, terminal_room(t, used, 16));
    begin_line(t, "");
    terminal_print(t, STYLE_PLAIN, "%s%s", start, path);
    terminal_line(t, STYLE_DIM, "%s%s", *location ? "  " : "", location);
    free(path);
    free(location);
    free(whole_location);
    free(start);
}

/* Why the session has no snapshot from its title's exit. */
static const char *explain_absence(const struct run_facts *facts, bool wants_exit_snapshot)
{
    const Heapwire__Session *s = facts->session;
    if (facts->failure) return facts->failure->problem;
    if (s->live) return "the title is still running";
    if (end_cause_of(s) == END_STOPPED) return "the title runs on; 'heapwire snapshot' takes one during a recording";
    if (!wants_exit_snapshot) return "that was turned off";
    return end_cause_of(s) == END_EXIT ? "none was taken at exit" : "the session did not end with a normal exit";
}

static void print_nothing_lost(const struct terminal *t, const struct run_facts *facts)
{
    const Heapwire__LeakTotals *heap = run_facts_judged(facts, "heap");
    size_t pool_count = facts->leaks->n_leak_totals - !!heap;
    bool is_certain =
        !*facts->snapshot->problem && facts->session->complete && !caveat_applies(CAVEAT_BEGAN_LATE, facts->session);
    char *text = memory_format("nothing%s in %s%s%s", is_certain ? "" : " found", heap ? "the heap" : "",
                               heap && pool_count ? " or in " : "",
                               pool_count ? format_counted(pool_count, "scanned pool").text : "");
    if (heap && heap->kept_bytes)
        memory_append(&text, "; %s %s", pool_count ? "the heap keeps" : "it keeps", format_size(heap->kept_bytes).text);
    begin_line(t, "Lost");
    terminal_paragraph(t, is_certain ? STYLE_GOOD : STYLE_PLAIN, INDENT, "%s", text);
    free(text);
}

/* A pool may lie in a block of the heap, so the allocators are not added up. Returns how many have lost anything. */
static size_t print_losses(const struct terminal *t, const Heapwire__Response *leaks)
{
    const Heapwire__LostStack *largest = leaks->n_lost_stacks ? leaks->lost_stacks[0] : NULL;
    size_t count = 0, unlisted_count = 0;
    for (size_t i = 0; i < leaks->n_leak_totals; i++) {
        const Heapwire__LeakTotals *a = leaks->leak_totals[i];
        if (!a->lost || !a->lost->lost_count) continue;
        bool has_largest = largest && largest->lost && strcmp(largest->allocator, a->allocator) == 0;
        if (count++ >= LISTED_ALLOCATORS && !has_largest) {
            unlisted_count++;
            continue;
        }
        char *name = name_allocator(a->allocator, a->name);
        begin_line(t, count == 1 ? "Lost" : "");
        terminal_paragraph(t, STYLE_UNFREED, INDENT, "%s in %s of %s%s%s", format_size(a->lost->lost_bytes).text,
                           format_counted(a->lost->lost_count, "block").text, name,
                           a->kept_bytes ? ", which keeps " : "", a->kept_bytes ? format_size(a->kept_bytes).text : "");
        free(name);
        if (has_largest)
            print_largest(t, leaks, (struct stack){largest->stack, largest->n_stack}, largest->lost->lost_bytes, 0);
    }
    if (unlisted_count) {
        begin_line(t, "");
        terminal_line(t, STYLE_UNFREED, "and blocks of %s", format_counted(unlisted_count, "other pool").text);
    }
    return count;
}

static void print_lost(const struct terminal *t, const struct run_facts *facts, bool wants_exit_snapshot)
{
    const Heapwire__Snapshot *snapshot = facts->snapshot;
    if (snapshot && !facts->leaks) return;
    bool has_heap = facts->session->kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP;
    if (!snapshot || !facts->leaks->n_leak_totals) {
        begin_line(t, "Lost");
        if (facts->session->sample_bytes)
            terminal_paragraph(t, STYLE_PLAIN, INDENT, "not known: the heap was sampled, and that takes every block");
        else if (!has_heap && !facts->failure)
            terminal_paragraph(t, STYLE_PLAIN, INDENT, "not known: the heap was not captured, and no pool was scanned");
        else if (snapshot)
            terminal_paragraph(t, STYLE_PLAIN, INDENT, "nothing to judge: no block of the heap was recorded");
        else
            terminal_paragraph(t, facts->failure ? STYLE_WARNING : STYLE_PLAIN, INDENT,
                               "not known without a snapshot: %s", explain_absence(facts, wants_exit_snapshot));
        return;
    }
    if (!print_losses(t, facts->leaks)) print_nothing_lost(t, facts);
    if (strcmp(snapshot->cause, "exit") != 0) {
        begin_line(t, "");
        terminal_paragraph(t, facts->failure ? STYLE_WARNING : STYLE_PLAIN, INDENT, "as of snapshot %s at %s%s%s",
                           format_id(snapshot->number).text, format_duration(snapshot->time_ns).text,
                           facts->failure ? "; a later one failed: " : ", not of the end",
                           facts->failure ? facts->failure->problem : "");
    }
    if (*snapshot->problem) {
        begin_line(t, "");
        terminal_paragraph(t, STYLE_WARNING, INDENT, "in doubt: %s", snapshot->problem);
    }
}

static void print_peak(const struct terminal *t, const struct run_facts *facts)
{
    const Heapwire__AllocatorSummary *a = facts->main_allocator;
    char *name = name_allocator(a->allocator, a->name);
    begin_line(t, "Peak");
    terminal_paragraph(t, STYLE_PLAIN, INDENT, "%s in %s, at %s%s",
                       estimate_size(t, a->peak_bytes, a->peak_bytes_error).text, name,
                       format_duration(a->peak_ns).text,
                       caveat_applies(CAVEAT_BEGAN_LATE, facts->session) ? ", without older blocks" : "");
    free(name);
    if (!facts->at_peak || !facts->at_peak->n_stacks) return;
    const Heapwire__StackTotals *largest = facts->at_peak->stacks[0];
    print_largest(t, facts->at_peak, (struct stack){largest->stack, largest->n_stack},
                  query_totals(largest->totals)->unfreed_bytes, query_totals(largest->totals)->unfreed_bytes_error);
}

static void print_process(const struct terminal *t, const struct run_facts *facts)
{
    const Heapwire__AllocatorSummary *a = facts->main_allocator;
    bool has_heap = a && strcmp(a->allocator, "heap") == 0;
    begin_line(t, "Process");
    terminal_paragraph(t, STYLE_PLAIN, INDENT, "%s resident at its peak%s%s",
                       format_size(facts->resident_peak_bytes).text, has_heap ? ", beside the heap's " : "",
                       has_heap ? format_estimate(format_size(a->peak_bytes), a->peak_bytes_error).text : "");
}

void run_headlines_print(const struct terminal *t, const struct run_facts *facts, bool wants_exit_snapshot)
{
    print_lost(t, facts, wants_exit_snapshot);
    if (facts->main_allocator) print_peak(t, facts);
    if (facts->resident_peak_bytes) print_process(t, facts);
}
