#include "tools/analysis/gate/judge.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/gate/margin.h"
#include "tools/analysis/gate/other_processes.h"
#include "tools/analysis/gate/unmeasured.h"
#include "tools/analysis/session/program.h"

struct judge {
    struct subjects subjects;
    struct verdict *v;
    struct heapwire_error *err;
};

static int examine_other_processes(struct judge *j, enum compare_side side, struct allowances allowed, char **problem)
{
    const Heapwire__Session *judged = side == COMPARE_BEFORE ? j->subjects.sources[COMPARE_AFTER]->session : NULL;
    struct other_processes other_processes;
    TRY(other_processes_examine(j->subjects.sources[side], judged, allowed.wrapper, &other_processes, j->err));
    *problem = other_processes.problem;
    if (*problem || !other_processes.count || side == COMPARE_BEFORE) return 0;
    sentences_add(&j->v->warnings, "no limit covers the run's other processes, which have %s of their own",
                  format_counted(other_processes.count, "session").text);
    return 0;
}

static int examine(struct judge *j, enum compare_side side, struct allowances allowed)
{
    const Heapwire__Session *s = j->subjects.sources[side]->session;
    const char *prefix = side == COMPARE_BEFORE ? "baseline: " : "";
    for (size_t i = 0; i < s->n_warnings; i++) sentences_add(&j->v->warnings, "%s%s", prefix, s->warnings[i]);
    if (s->unrecorded_child_count && side == COMPARE_AFTER)
        sentences_add(&j->v->warnings, "no limit covers the title's child processes, of which %s ran unrecorded",
                      format_count(s->unrecorded_child_count).text);
    if (s->failed_allocation_count)
        sentences_add(&j->v->warnings, "%s%s failed, so the title used less than it asked for: see `heapwire info`",
                      prefix, format_counted(s->failed_allocation_count, "allocation").text);
    char *problem = whole_run_problem(s, allowed);
    if (!problem) TRY(examine_other_processes(j, side, allowed, &problem));
    if (!problem) return 0;
    sentences_add(&j->v->problems, "%s %s (%s) %s%s", side == COMPARE_BEFORE ? "the baseline" : "session",
                  format_id(s->id).text, s->name, problem,
                  side == COMPARE_BEFORE ? "; or choose another baseline" : "");
    free(problem);
    return 0;
}

static int examine_both(struct judge *j, struct allowances allowed)
{
    const struct source *baseline = j->subjects.sources[COMPARE_BEFORE], *session = j->subjects.sources[COMPARE_AFTER];
    TRY(examine(j, COMPARE_AFTER, allowed));
    if (!baseline) return 0;
    if (source_is_same(baseline, session)) {
        sentences_add(&j->v->problems,
                      "the baseline is the session itself, %s (%s), or a copy of it; a name or label "
                      "stands for the newest session that has it",
                      format_id(session->session->id).text, session->session->name);
        return 0;
    }
    if (!program_is_same(baseline->session, session->session))
        sentences_add(&j->v->warnings, "the baseline is of the program %s, and the session of %s",
                      program_name(baseline->session), program_name(session->session));
    return examine(j, COMPARE_BEFORE, allowed);
}

/* Takes the reason, which may be NULL. */
static int add_finding(struct judge *j, const struct limit *limit, const struct figure *f, char *reason,
                       struct finding **out)
{
    const char *allocator = f ? f->allocator : limit->allocator ? limit->allocator : "all";
    int rc = array_reserve(&j->v->findings, j->v->findings.count + 1, j->err);
    if (rc < 0) free(reason);
    TRY(rc);
    *out = &j->v->findings.items[j->v->findings.count++];
    **out = (struct finding){.limit = limit,
                             .outcome = reason ? OUTCOME_UNJUDGED : OUTCOME_PASSED,
                             .allocator = memory_copy(allocator),
                             .name = memory_copy(f ? f->name : allocator),
                             .lacks_older_blocks = unmeasured_older_blocks(&j->subjects, limit),
                             .reason = reason};
    return 0;
}

static int keep_comparison(struct judge *j, struct comparison **out)
{
    TRY(array_reserve(&j->v->kept, j->v->kept.count + 1, j->err));
    *out = j->v->kept.items[j->v->kept.count++] = memory_zeroed(1, sizeof **out);
    return 0;
}

/* `row` is NULL for the stacks of any allocator. */
static int list_causes(struct judge *j, struct finding *finding, const struct comparison *c,
                       const struct compare_allocator *row)
{
    for (size_t i = 0; i < c->differing_count; i++) {
        const struct compare_stack *s = &c->stacks.items[i];
        if ((!row || &c->allocators.items[s->allocator] == row) && compare_change(&s->totals, c->sort) > 0)
            TRY(array_push(&finding->stacks, j->err, s));
    }
    return 0;
}

static int list_lost(struct judge *j, struct finding *finding, const struct lost_blocks *lost)
{
    for (size_t i = 0; i < lost->answer->n_lost_stacks; i++) {
        const Heapwire__LostStack *s = lost->answer->lost_stacks[i];
        if (lost_is_of(s->allocator, finding->allocator)) TRY(array_push(&finding->lost_stacks, j->err, s));
    }
    return 0;
}

static int judge_figure(struct judge *j, const struct limit *limit, const struct measurement *m, const struct figure *f)
{
    struct margin margin = margin_of(limit, f);
    bool is_over = margin.is_over;
    char *reason = NULL;
    TRY(unmeasured_allocator(&j->subjects, limit, f, &reason, j->err));
    bool of_lost = limit->measure == MEASURE_LOST;
    if (!reason && of_lost && f->matches[COMPARE_AFTER]) unmeasured_verdicts(m, f, is_over, &reason);
    bool is_recorded_well = !reason;
    if (!reason) unmeasured_late_start(&j->subjects, limit, &reason);
    if (!reason && of_lost && f->matches[COMPARE_AFTER] && !is_over)
        unmeasured_hidden_leaks(&j->subjects, limit, m, &reason);
    bool is_lower_bound = is_recorded_well && reason && !limit->of_growth && !margin.error;
    if (!reason && !is_over && !margin.is_within) reason = margin_reason(limit, f, margin);
    if (!reason && !is_over) TRY(unmeasured_names(&j->subjects, limit, m, f, margin.room, &reason, j->err));
    if (!reason && !f->matches[COMPARE_BEFORE] && !f->matches[COMPARE_AFTER]) return 0;
    struct finding *finding;
    TRY(add_finding(j, limit, f, reason, &finding));
    if (finding->reason && !is_lower_bound) return 0;
    if (margin.hidden_growth && !finding->reason)
        sentences_add(&j->v->warnings,
                      "%s: the sample shows no growth over the limit, but could hide a growth of up to %s; a smaller "
                      "--sample hides less",
                      limit->origin, format_size(margin.hidden_growth).text);
    finding->is_lower_bound = is_lower_bound;
    finding->figure = *f;
    finding->allowed = margin.allowed;
    finding->error = margin.error;
    finding->game_frame_count = m->game_frame_count;
    if (!is_over || is_lower_bound) return 0;
    finding->outcome = OUTCOME_OVER;
    if (of_lost) return list_lost(j, finding, &m->lost);
    if (limit->measure == MEASURE_UNFREED) return list_causes(j, finding, &m->comparison, f->row);
    struct comparison *causes;
    TRY(keep_comparison(j, &causes));
    TRY(measure_causes(&j->subjects, limit, f, causes, j->err));
    finding->causes = causes;
    return list_causes(j, finding, causes, NULL);
}

/* The findings from `first` on point into the measurement's answer, which moves to the verdict. */
static int keep_lost(struct judge *j, size_t first, struct measurement *m)
{
    TRY(array_reserve(&j->v->kept_lost, j->v->kept_lost.count + 1, j->err));
    struct lost_blocks *kept = j->v->kept_lost.items[j->v->kept_lost.count++] = memory_zeroed(1, sizeof *kept);
    *kept = m->lost;
    m->lost = (struct lost_blocks){0};
    for (size_t i = first; i < j->v->findings.count; i++) j->v->findings.items[i].lost = kept;
    return 0;
}

static void warn_of_snapshot(struct judge *j, const struct limit *limit, const Heapwire__Snapshot *snapshot)
{
    if (strcmp(snapshot->cause, "exit") == 0 || *limit->selection->at_time) return;
    sentences_add(&j->v->warnings,
                  "there is no snapshot from the title's exit, so no limit covers what it lost after "
                  "snapshot %s, at %s",
                  format_id(snapshot->number).text, format_duration(snapshot->time_ns).text);
}

static int judge_figures(struct judge *j, const struct limit *limit, struct measurement *m)
{
    size_t first = j->v->findings.count;
    for (size_t i = 0; i < m->figures.count; i++) TRY(judge_figure(j, limit, m, &m->figures.items[i]));
    if (limit->measure == MEASURE_LOST) {
        warn_of_snapshot(j, limit, m->lost.answer->snapshot);
        return keep_lost(j, first, m);
    }
    /* The stacks of unfreed bytes lie in the measurement's own comparison, which is kept only if they are needed. */
    struct comparison *kept = NULL;
    for (size_t i = first; i < j->v->findings.count; i++) {
        struct finding *finding = &j->v->findings.items[i];
        if (finding->outcome != OUTCOME_OVER || finding->causes) continue;
        if (!kept) TRY(keep_comparison(j, &kept));
        finding->causes = kept;
    }
    if (!kept) return 0;
    *kept = m->comparison;
    m->comparison = (struct comparison){0};
    return 0;
}

static char *reason_of_error(const struct limit *limit, const struct heapwire_error *err)
{
    bool is_title = limit->allocator_from_section && strstr(err->message, "no allocator is called");
    return memory_format("%s%s", err->message,
                         is_title ? "; a section without the key `allocator` is about the allocator of its name" : "");
}

static int judge_limit(struct judge *j, const struct limit *limit)
{
    char *reason = NULL;
    struct measurement m = {0};
    unmeasured_limit(&j->subjects, limit, &reason);
    int rc = reason ? 0 : measure_limit(&j->subjects, limit, NULL, &m, j->err);
    for (size_t i = 0; rc == 0 && i < m.comparison.warnings.count; i++)
        sentences_add(&j->v->warnings, "%s", m.comparison.warnings.items[i]);
    if (rc == 0 && !reason) unmeasured_selection(&j->subjects, limit, &m, &reason);
    if (rc == 0 && !reason) rc = judge_figures(j, limit, &m);
    measure_release(&m);
    if (rc == HEAPWIRE_ENOTFOUND && !reason) reason = reason_of_error(limit, j->err);
    struct finding *finding;
    if (reason) return add_finding(j, limit, NULL, reason, &finding);
    return rc < 0 ? error_set(j->err, rc, "%s: %s", limit->origin, j->err->message) : 0;
}

int judge_run(const struct source *session, const struct source *baseline, struct budget *budget,
              struct allowances allowed, struct verdict *out, struct heapwire_error *err)
{
    *out = (struct verdict){0};
    struct judge j = {
        .subjects = {{baseline, session}, &budget->suppressions, allowed.unseen_calls}, .v = out, .err = err};
    TRY(examine_both(&j, allowed));
    if (out->problems.count) out->outcome = OUTCOME_UNJUDGED;
    for (size_t i = 0; i < budget->limits.count && !out->problems.count; i++)
        TRY(judge_limit(&j, &budget->limits.items[i]));
    for (size_t i = 0; i < out->findings.count; i++)
        if (out->findings.items[i].outcome > out->outcome) out->outcome = out->findings.items[i].outcome;
    for (size_t i = 0; i < budget->suppressions.count; i++) {
        const struct suppression *s = &budget->suppressions.items[i];
        if (s->covers_all)
            sentences_add(&out->warnings,
                          "%s:%u: leak:%s matches main or its callers, and so hides every leak below them", s->path,
                          s->line, s->pattern);
    }
    return 0;
}

void judge_release(struct verdict *v)
{
    sentences_release(&v->problems);
    sentences_release(&v->warnings);
    for (size_t i = 0; i < v->findings.count; i++) {
        free(v->findings.items[i].allocator);
        free(v->findings.items[i].name);
        free(v->findings.items[i].reason);
        free(v->findings.items[i].stacks.items);
        free(v->findings.items[i].lost_stacks.items);
    }
    for (size_t i = 0; i < v->kept.count; i++) {
        compare_release(v->kept.items[i]);
        free(v->kept.items[i]);
    }
    for (size_t i = 0; i < v->kept_lost.count; i++) {
        lost_release(v->kept_lost.items[i]);
        free(v->kept_lost.items[i]);
    }
    free(v->kept_lost.items);
    free(v->findings.items);
    free(v->kept.items);
}
