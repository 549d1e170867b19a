#include "tools/cli/output/verdict.h"

#include <stdlib.h>

#include "proto/base/numbers.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/compare/chance.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/change.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/output/lost_stack.h"
#include "tools/cli/output/session.h"
#include "tools/cli/output/snapshot.h"
#include "tools/cli/write/table.h"

static const struct {
    const char *key, *word;
    enum style style;
} outcomes[] = {
    [OUTCOME_PASSED] = {"passed", "ok", STYLE_GOOD},
    [OUTCOME_OVER] = {"over_budget", "OVER", STYLE_UNFREED},
    [OUTCOME_UNJUDGED] = {"cannot_judge", "UNKNOWN", STYLE_WARNING},
};

static size_t count_stacks(const struct finding *f)
{
    return f->lost ? f->lost_stacks.count : f->stacks.count;
}

static size_t count_shown(const struct verdict_report *r, const struct finding *f)
{
    return r->max_stacks ? min_u64(r->max_stacks, count_stacks(f)) : count_stacks(f);
}

static int64_t growth_of(const struct finding *f)
{
    return compare_difference(f->figure.of[COMPARE_BEFORE], f->figure.of[COMPARE_AFTER]);
}

char *verdict_subject(const struct finding *f)
{
    const char *section = f->limit->section;
    char *allocator = format_allocator(f->allocator, f->name);
    char *text = *section ? memory_format("[%s] %s %s", section, allocator, limit_name(f->limit))
                          : memory_format("%s %s", allocator, limit_name(f->limit));
    free(allocator);
    return text;
}

/* The caller frees it. */
static char *describe_reason(const struct finding *f)
{
    uint64_t least = f->figure.of[COMPARE_AFTER];
    if (!f->is_lower_bound || least <= f->allowed) return memory_copy(f->reason);
    return memory_format("%s; but the newer blocks alone reach %s, which already breaks the limit of %s", f->reason,
                         format_exact_size(least).text, format_exact_size(f->allowed).text);
}

char *verdict_statement(const struct finding *f)
{
    if (f->reason) return describe_reason(f);
    const struct limit *limit = f->limit;
    const uint64_t *of = f->figure.of;
    format_fn *format = limit->measure == MEASURE_GAME_FRAME_ALLOCATIONS ? format_count : format_exact_size;
    char *text = NULL;
    if (f->error && format == format_exact_size) format = format_size;
    memory_append(
        &text, "%s",
        format_estimate(limit->of_growth ? format_change(growth_of(f), format) : format(of[COMPARE_AFTER]), f->error)
            .text);
    if (f->error) memory_append(&text, " with an error of %s", format(f->error).text);
    if (limit->of_growth)
        memory_append(&text, ", from %s to %s",
                      format_estimate(format_size(of[COMPARE_BEFORE]), f->figure.noise[COMPARE_BEFORE].step != 0).text,
                      format_estimate(format_size(of[COMPARE_AFTER]), f->figure.noise[COMPARE_AFTER].step != 0).text);
    if (limit->measure == MEASURE_PEAK)
        memory_append(&text, " at %s", format_time(f->figure.time_ns[COMPARE_AFTER]).text);
    if (limit->measure == MEASURE_LOST) memory_append(&text, " in snapshot %s", format_id(f->figure.snapshot).text);
    if (limit->measure >= MEASURE_GAME_FRAME_ALLOCATIONS && of[COMPARE_AFTER])
        memory_append(&text, " in frame %s", format_id(f->figure.game_frame).text);
    memory_append(&text, ", where the limit is %s", format(f->allowed).text);
    if (f->figure.over_count)
        memory_append(&text, ": over in %s of %s", format_count(f->figure.over_count).text,
                      format_counted(f->game_frame_count, "frame").text);
    if (f->lacks_older_blocks) memory_append(&text, "; this counts only what was allocated during the capture");
    return text;
}

char *verdict_first_reason(const struct verdict *v)
{
    if (v->problems.count) return memory_copy(v->problems.items[0]);
    const struct finding *f = v->findings.items;
    while (!f->reason) f++;
    char *subject = verdict_subject(f), *reason = describe_reason(f);
    char *text = memory_format("%s: %s: %s", f->limit->origin, subject, reason);
    free(reason);
    free(subject);
    return text;
}

static void print_cause(const struct terminal *t, const struct verdict_report *r, const struct finding *f, size_t index)
{
    const struct compare_stack *s = f->stacks.items[index];
    const struct limit *limit = f->limit;
    const uint64_t *after = s->totals.of[COMPARE_AFTER];
    bool of_game_frame = limit->measure >= MEASURE_GAME_FRAME_ALLOCATIONS;
    const char *state = of_game_frame ? "allocated" : limit->measure == MEASURE_PEAK ? "live at the peak" : "unfreed";
    enum compare_value value = of_game_frame ? COMPARE_ALLOCATED_BYTES : COMPARE_UNFREED_BYTES;
    int64_t bytes = compare_change(&s->totals, value);
    uint64_t error = chance_change_error(&s->totals, value), interval_bytes = s->totals.interval_bytes[COMPARE_AFTER];
    terminal_print(t, STYLE_BOLD, "  #%-2zu ", index + 1);
    if (limit->of_process) terminal_print(t, STYLE_BOLD, "%s: ", f->causes->allocators.items[s->allocator].allocator);
    terminal_write(
        t, STYLE_UNFREED,
        (limit->of_growth ? estimate_change(t, bytes, error) : estimate_size(t, (uint64_t)bytes, error)).text);
    terminal_print(t, STYLE_PLAIN, " %s%s", state, limit->of_growth ? ", now " : " ");
    if (limit->of_growth)
        terminal_print(t, STYLE_PLAIN, "%s ",
                       format_estimate(format_size(after[COMPARE_UNFREED_BYTES]), interval_bytes).text);
    uint64_t count = after[of_game_frame ? COMPARE_ALLOCATION_COUNT : COMPARE_UNFREED_COUNT];
    terminal_print(t, STYLE_PLAIN, "in %s", format_estimate(format_counted(count, "allocation"), interval_bytes).text);
    terminal_line(t, STYLE_WARNING, "%s", s->unmatched ? ", with unmatched frames" : "");
    stack_print(t, &f->causes->stack_frames, s->stack, 6, r->style);
}

static void print_lost(const struct terminal *t, const struct verdict_report *r, const struct finding *f, size_t index)
{
    const Heapwire__LostStack *s = f->lost_stacks.items[index];
    terminal_print(t, STYLE_BOLD, "  #%-2zu ", index + 1);
    lost_stack_print_amount(t, s);
    stack_print(t, &f->lost->stack_frames, (struct stack){s->stack, s->n_stack}, 6, r->style);
}

void verdict_print_causes(const struct terminal *t, const struct verdict_report *r, const struct finding *f)
{
    size_t count = count_shown(r, f);
    for (size_t i = 0; i < count && !ferror(t->file); i++) (f->lost ? print_lost : print_cause)(t, r, f, i);
    if (count < count_stacks(f))
        terminal_line(t, STYLE_DIM, "  The largest %zu of %s. Add --limit N for more, or --all for everything.", count,
                      format_counted(count_stacks(f), "stack").text);
}

static bool is_since_start(const struct finding *f)
{
    return f->lacks_older_blocks && !f->reason;
}

static void print_table(const struct terminal *t, const struct verdict *v)
{
    static const struct table_column columns[] = {
        {"RESULT", TABLE_LEFT, 0}, {"SECTION", TABLE_SHRINKS, 0},  {"ALLOCATOR", TABLE_SHRINKS, 0},
        {"CHECK", TABLE_LEFT, 0},  {"MEASURED", TABLE_RIGHT, 0},   ESTIMATE_ERROR_COLUMN(0),
        {"LIMIT", TABLE_RIGHT, 0}, {"SUPPRESSED", TABLE_RIGHT, 1}, {0},
    };
    struct table table = table_begin(t, columns, 0);
    for (const struct finding *f = v->findings.items; f < array_end(&v->findings); f++) {
        format_fn *format = f->limit->measure == MEASURE_GAME_FRAME_ALLOCATIONS ? format_count : format_size;
        struct formatted measured =
            f->limit->of_growth ? format_change(growth_of(f), format) : format(f->figure.of[COMPARE_AFTER]);
        table_add(&table, outcomes[f->outcome].style, outcomes[f->outcome].word);
        table_add(&table, STYLE_PLAIN, f->limit->section);
        table_take(&table, STYLE_PLAIN, format_allocator(f->allocator, f->name));
        table_take(&table, STYLE_PLAIN,
                   memory_format("%s%s", limit_name(f->limit), is_since_start(f) ? " since start" : ""));
        table_add(&table, f->outcome == OUTCOME_OVER ? STYLE_UNFREED : STYLE_PLAIN,
                  f->reason ? "-" : format_estimate(measured, f->error).text);
        table_add(&table, STYLE_DIM, estimate_error(t, f->error, format).text);
        table_add(&table, STYLE_PLAIN, f->reason ? "-" : format(f->allowed).text);
        table_add(&table, STYLE_DIM,
                  f->figure.suppressed_bytes ? format_estimate(format_size(f->figure.suppressed_bytes),
                                                               f->figure.noise[COMPARE_AFTER].step != 0)
                                                   .text
                                             : "");
    }
    table_flush(&table);
}

static void print_finding(const struct terminal *t, const struct verdict_report *r, const struct finding *f)
{
    char *subject = verdict_subject(f), *statement = verdict_statement(f);
    terminal_newline(t);
    terminal_write(t, outcomes[f->outcome].style, outcomes[f->outcome].word);
    terminal_print(t, STYLE_BOLD, " %s", subject);
    terminal_line(t, STYLE_DIM, "  %s", f->limit->origin);
    terminal_spaces(t, 2);
    terminal_paragraph(t, STYLE_PLAIN, 2, "%s", statement);
    verdict_print_causes(t, r, f);
    free(statement);
    free(subject);
}

static bool is_suppressible(const struct finding *f)
{
    return f->limit->measure == MEASURE_UNFREED || f->limit->measure == MEASURE_LOST;
}

static void print_notes(const struct terminal *t, const struct verdict_report *r)
{
    const struct verdict *v = r->verdict;
    const struct stack_frames *shown = NULL;
    bool any_suppressible = false;
    for (const struct finding *f = v->findings.items; f < array_end(&v->findings); f++) {
        if (!shown && f->outcome == OUTCOME_OVER) shown = f->lost ? &f->lost->stack_frames : &f->causes->stack_frames;
        any_suppressible |= is_suppressible(f) && !f->reason;
    }
    if (shown) stack_print_symbol_advice(t, shown);
    size_t unused_count = 0;
    for (size_t i = 0; i < r->suppressions->count; i++) unused_count += !r->suppressions->items[i].used;
    if (any_suppressible && unused_count)
        terminal_paragraph(t, STYLE_DIM, 0, "Of %s, %zu matched no leak. --json lists them.",
                           format_counted(r->suppressions->count, "suppression").text, unused_count);
    for (size_t i = 0; i < v->warnings.count; i++) answer_print_warning(t, v->warnings.items[i]);
}

void verdict_print(const struct terminal *t, const struct verdict_report *r)
{
    const struct verdict *v = r->verdict;
    session_print_line(t, r->session, true);
    if (r->baseline) {
        terminal_write(t, STYLE_DIM, "Baseline: ");
        session_print_line(t, r->baseline, true);
    }
    size_t counts[COUNT_OF(outcomes)] = {0};
    bool any_since_start = false;
    if (v->findings.count) {
        terminal_newline(t);
        print_table(t, v);
    }
    for (size_t i = 0; i < v->findings.count; i++) {
        counts[v->findings.items[i].outcome]++;
        any_since_start |= is_since_start(&v->findings.items[i]);
        if (v->findings.items[i].outcome != OUTCOME_PASSED) print_finding(t, r, &v->findings.items[i]);
    }
    terminal_newline(t);
    print_notes(t, r);
    for (size_t i = 0; i < v->problems.count; i++)
        terminal_paragraph(t, STYLE_WARNING, 0, "Cannot judge: %s.", v->problems.items[i]);
    struct formatted total = format_counted(v->findings.count, "limit");
    if (counts[OUTCOME_OVER])
        terminal_line(t, STYLE_UNFREED, "Over budget: %zu of %s.", counts[OUTCOME_OVER], total.text);
    if (counts[OUTCOME_UNJUDGED])
        terminal_line(t, STYLE_WARNING, "Cannot judge: %zu of %s.", counts[OUTCOME_UNJUDGED], total.text);
    if (v->outcome == OUTCOME_PASSED)
        terminal_paragraph(
            t, STYLE_GOOD, 0, "Within budget: %s.%s", total.text,
            any_since_start ? " Only what was allocated during the capture is counted, not what the title already held."
                            : "");
}

static void emit_figure(struct json_writer *w, const struct finding *f)
{
    const struct limit *limit = f->limit;
    if (limit->of_growth) {
        emit_signed(w, "measured", growth_of(f));
        emit_number(w, "before", f->figure.of[COMPARE_BEFORE]);
        emit_number(w, "after", f->figure.of[COMPARE_AFTER]);
    } else {
        emit_number(w, "measured", f->figure.of[COMPARE_AFTER]);
    }
    estimate_emit_error(w, "measured_error", f->error);
    emit_number(w, "limit", f->allowed);
    if (is_suppressible(f)) emit_number(w, "suppressed_bytes", f->figure.suppressed_bytes);
    if (f->lost) snapshot_emit(w, "snapshot", f->lost->answer->snapshot);
    if (limit->measure == MEASURE_PEAK) emit_number(w, "peak_ns", f->figure.time_ns[COMPARE_AFTER]);
    if (limit->measure < MEASURE_GAME_FRAME_ALLOCATIONS) return;
    if (f->figure.of[COMPARE_AFTER])
        emit_number(w, "frame", f->figure.game_frame);
    else
        emit_null(w, "frame");
    emit_number(w, "frame_count", f->game_frame_count);
    emit_number(w, "over_frame_count", f->figure.over_count);
}

static void emit_reason(struct json_writer *w, const struct finding *f)
{
    char *reason = describe_reason(f);
    emit_string(w, "reason", reason);
    free(reason);
    if (!f->is_lower_bound) return;
    emit_number(w, "measured_at_least", f->figure.of[COMPARE_AFTER]);
    emit_number(w, "limit", f->allowed);
}

static void emit_finding(struct json_writer *w, const struct verdict_report *r, const struct finding *f)
{
    emit_object(w, NULL);
    emit_string(w, "check", limit_name(f->limit));
    emit_known_string(w, "section", f->limit->section);
    emit_string(w, "origin", f->limit->origin);
    emit_string(w, "allocator", f->allocator);
    emit_string(w, "name", f->name);
    emit_string(w, "result", outcomes[f->outcome].key);
    (f->reason ? emit_reason : emit_figure)(w, f);
    emit_bool(w, "lacks_older_blocks", f->lacks_older_blocks);
    emit_array(w, "stacks");
    for (size_t i = 0; i < count_shown(r, f) && !ferror(w->file); i++) {
        if (f->lost)
            lost_stack_emit(w, &f->lost->stack_frames, f->lost_stacks.items[i], r->style.max_depth);
        else
            change_emit_stack(w, f->causes, f->stacks.items[i], r->style.max_depth);
    }
    emit_array_end(w);
    emit_number(w, "stack_count", count_stacks(f));
    emit_object_end(w);
}

void verdict_emit(struct json_writer *w, const struct verdict_report *r)
{
    const struct verdict *v = r->verdict;
    emit_object(w, NULL);
    emit_string(w, "result", outcomes[v->outcome].key);
    emit_strings(w, "reasons", v->problems.items, v->problems.count);
    emit_array(w, "checks");
    for (size_t i = 0; i < v->findings.count; i++) emit_finding(w, r, &v->findings.items[i]);
    emit_array_end(w);
    emit_array(w, "suppressions");
    for (size_t i = 0; i < r->suppressions->count; i++) {
        const struct suppression *s = &r->suppressions->items[i];
        emit_object(w, NULL);
        emit_string(w, "pattern", s->pattern);
        emit_string(w, "file", s->path);
        emit_number(w, "line", s->line);
        emit_bool(w, "used", s->used);
        emit_object_end(w);
    }
    emit_array_end(w);
    emit_number(w, "session_id", r->session->id);
    emit_string(w, "session_name", r->session->name);
    emit_known_number(w, "baseline_id", r->baseline ? r->baseline->id : 0);
    emit_known_string(w, "baseline_name", r->baseline ? r->baseline->name : "");
    emit_bool(w, "complete", r->session->complete && (!r->baseline || r->baseline->complete));
    emit_strings(w, "caveats", r->session->caveats, r->session->n_caveats);
    if (r->baseline)
        emit_strings(w, "baseline_caveats", r->baseline->caveats, r->baseline->n_caveats);
    else
        emit_null(w, "baseline_caveats");
    emit_bool(w, "unfreed_uncertain", r->session->unfreed_uncertain || (r->baseline && r->baseline->unfreed_uncertain));
    emit_strings(w, "warnings", v->warnings.items, v->warnings.count);
    emit_object_end(w);
}
