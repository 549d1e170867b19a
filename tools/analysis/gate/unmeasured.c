#include "tools/analysis/gate/unmeasured.h"

#include <string.h>

#include "proto/base/numbers.h"
#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/wire/caveats.h"
#include "proto/wire/message.h"
#include "proto/wire/snapshot_problem.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/compare/allocators.h"
#include "tools/analysis/compare/functions.h"
#include "tools/analysis/compare/warnings.h"

#define TRUNCATED_STACK "[stack cut: "

static const char *const subject_names[COMPARE_SIDES] = {"baseline", "session"};

static char *reason_of_times(const Heapwire__Selection *s, const Heapwire__Session *session, const char *subject)
{
    const char *const times[] = {s->from_time, s->to_time, s->at_time};
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        struct time_spec time;
        struct heapwire_error ignored;
        if (!*times[i] || units_parse_time(times[i], &time, &ignored) < 0) continue;
        if (time.kind == TIME_PEAK && time.allocator && !(session->kinds & allocators_capture_kind(time.allocator)))
            return memory_format("%s was not captured in the %s, so it has no peak", time.allocator, subject);
        if (time.kind == TIME_AFTER_START && time.value > session->duration_ns)
            return memory_format("the %s ends at %s, before %s", subject, format_duration(session->duration_ns).text,
                                 times[i]);
    }
    return NULL;
}

static char *reason_of_capture(const struct subjects *subjects, const struct limit *limit, const char *allocator)
{
    for (int side = COMPARE_AFTER; side >= (limit->of_growth ? COMPARE_BEFORE : COMPARE_AFTER); side--) {
        const Heapwire__Session *s = subjects->sources[side]->session;
        uint32_t kind = allocators_capture_kind(allocator);
        if (!(s->kinds & kind))
            return memory_format("%s was not captured in the %s, which has only %s", allocator, subject_names[side],
                                 format_kinds(s->kinds).text);
        if (kind == HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP && caveat_applies(CAVEAT_CALLS_UNSEEN, s) &&
            !subjects->allows_unseen_calls)
            return memory_format("the %s does not have all of the title's heap calls, as its warnings explain; to "
                                 "judge the recorded ones, add --allow-unseen-calls",
                                 subject_names[side]);
    }
    return NULL;
}

static bool began_late(const struct subjects *subjects, enum compare_side side)
{
    return caveat_applies(CAVEAT_BEGAN_LATE, subjects->sources[side]->session);
}

bool unmeasured_older_blocks(const struct subjects *subjects, const struct limit *limit)
{
    if (limit->of_process || limit->measure >= MEASURE_GAME_FRAME_ALLOCATIONS) return false;
    return began_late(subjects, COMPARE_AFTER) || (limit->of_growth && began_late(subjects, COMPARE_BEFORE));
}

void unmeasured_late_start(const struct subjects *subjects, const struct limit *limit, char **reason)
{
    if (!unmeasured_older_blocks(subjects, limit)) return;
    enum compare_side late = began_late(subjects, COMPARE_AFTER) ? COMPARE_AFTER : COMPARE_BEFORE;
    if (limit->measure == MEASURE_PEAK)
        *reason = memory_format("the %s began late, so its peaks lack the blocks that the title already held",
                                subject_names[late]);
    else if (limit->of_growth && !began_late(subjects, !late) && !*limit->selection->from_time)
        *reason = memory_format("the %s began late, so it lacks older blocks that the %s counts: start both at a mark "
                                "with --from",
                                subject_names[late], subject_names[!late]);
}

void unmeasured_limit(const struct subjects *subjects, const struct limit *limit, char **reason)
{
    for (int side = COMPARE_AFTER; side >= (limit->of_growth ? COMPARE_BEFORE : COMPARE_AFTER) && !*reason; side--)
        *reason = reason_of_times(limit->selection, subjects->sources[side]->session, subject_names[side]);
    if (!*reason && limit->allocator && !limit->of_process)
        *reason = reason_of_capture(subjects, limit, limit->allocator);
    /* A heap that the hooks miss may have no figure at all. */
    if (!*reason && !limit->allocator && !limit->selection->n_allocators &&
        caveat_applies(CAVEAT_CALLS_UNSEEN, subjects->sources[COMPARE_AFTER]->session))
        *reason = reason_of_capture(subjects, limit, "heap");
    /* A limit on growth is for all unless it says otherwise, and is judged on what both sides have. */
    uint32_t kinds = subjects->sources[COMPARE_AFTER]->session->kinds;
    if (!*reason && !limit->allocator && !limit->of_growth && !limit->selection->n_allocators &&
        (kinds & MESSAGE_ALL_KINDS) != MESSAGE_ALL_KINDS)
        *reason = memory_format("not all allocators were captured in the session, which has only %s: name those that "
                                "the limit is for",
                                format_kinds(kinds).text);
}

void unmeasured_selection(const struct subjects *subjects, const struct limit *limit, const struct measurement *m,
                          char **reason)
{
    bool matches = false;
    for (size_t i = 0; i < m->figures.count; i++) matches |= m->figures.items[i].matches[COMPARE_AFTER];
    if (!matches) unmeasured_late_start(subjects, limit, reason);
    if (*reason) return;
    enum compare_side side = m->ids.lacking[COMPARE_AFTER] ? COMPARE_AFTER : COMPARE_BEFORE;
    if (m->ids.lacking[side])
        *reason = memory_format("the %s has no allocation of %s, and so no peak of it", subject_names[side],
                                m->ids.lacking[side]);
    else if (limit->of_process && (!matches || (limit->of_growth && !m->figures.items[0].matches[COMPARE_BEFORE])))
        *reason =
            memory_format("the %s has no sample of %s memory in the range", subject_names[!matches], limit->allocator);
    else if (!m->figures.count)
        *reason = memory_format("the selection matches nothing: the session has no allocation%s%s",
                                limit->allocator ? " of " : "", limit->allocator ? limit->allocator : "");
    else if (!matches)
        *reason = memory_format("the selection matches nothing: no %sallocation passes it",
                                subjects->sources[COMPARE_AFTER]->session->sample_bytes ? "recorded " : "");
    else if (limit->measure >= MEASURE_GAME_FRAME_ALLOCATIONS && !m->game_frame_count)
        *reason = memory_copy("the selection matches nothing: no frame starts in it, as heapwire_frame() would mark");
}

/* A title may well stop using a pool or mapping files. But if its whole heap is gone, or every pool, then it is the
 * recording that has changed. */
static bool has_vanished(const struct source *session, const struct figure *f)
{
    uint32_t kind = allocators_capture_kind(f->allocator);
    if (f->row->ids[COMPARE_AFTER] || kind == HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL) return false;
    for (size_t i = 0; i < session->session->n_allocators; i++) {
        const Heapwire__AllocatorSummary *a = session->session->allocators[i];
        if (a->allocation_count && allocators_capture_kind(a->allocator) == kind) return false;
    }
    return true;
}

static int reason_of_option(const struct source *session, const Heapwire__Selection *given, const struct figure *f,
                            char **reason, struct heapwire_error *err)
{
    Heapwire__Selection selection = HEAPWIRE__SELECTION__INIT;
    selection.allocators = given->allocators;
    selection.n_allocators = given->n_allocators;
    selection.to_time = "start";
    Heapwire__Response *answer;
    Heapwire__UnfreedQuery query = HEAPWIRE__UNFREED_QUERY__INIT;
    TRY(source_ask(session, &selection, &query.base, &answer, err));
    bool selected = false;
    for (size_t i = 0; i < answer->n_allocators; i++)
        selected |= strcmp(answer->allocators[i]->allocator, f->allocator) == 0;
    source_release(answer);
    if (!selected) *reason = memory_format("the selection matches nothing: --allocator leaves out %s", f->allocator);
    return 0;
}

/* The caveat may be about the heap alone. A hook that is not set, or has inlined copies, also leaves frees in doubt. */
static int reason_of_hooks(const struct subjects *subjects, enum compare_side side, char **reason,
                           struct heapwire_error *err)
{
    const struct source *source = subjects->sources[side];
    if (subjects->allows_unseen_calls || !caveat_applies(CAVEAT_CALLS_UNSEEN, source->session)) return 0;
    Heapwire__Selection selection = HEAPWIRE__SELECTION__INIT;
    selection.allocators = (char *[]){"custom"};
    selection.n_allocators = 1;
    Heapwire__Response *answer;
    Heapwire__UnfreedQuery query = HEAPWIRE__UNFREED_QUERY__INIT;
    query.limit = 1;
    TRY(source_ask(source, &selection, &query.base, &answer, err));
    if (answer->status->unfreed_uncertain)
        *reason = memory_format("the %s does not have all calls of its custom allocators, as its warnings explain; to "
                                "judge the recorded ones, add --allow-unseen-calls",
                                subject_names[side]);
    source_release(answer);
    return 0;
}

int unmeasured_allocator(const struct subjects *subjects, const struct limit *limit, const struct figure *f,
                         char **reason, struct heapwire_error *err)
{
    const struct source *session = subjects->sources[COMPARE_AFTER];
    if (!f->row) return 0;
    *reason = reason_of_capture(subjects, limit, f->allocator);
    bool is_custom = allocators_capture_kind(f->allocator) == HEAPWIRE__CAPTURE_KIND__CAPTURE_CUSTOM;
    for (int side = COMPARE_AFTER; is_custom && !*reason && side >= (limit->of_growth ? COMPARE_BEFORE : COMPARE_AFTER);
         side--)
        if (f->row->ids[side]) TRY(reason_of_hooks(subjects, side, reason, err));
    if (!*reason && limit->of_growth) *reason = warnings_of_renumbering(subjects->sources, f->row);
    if (!*reason && has_vanished(session, f))
        *reason = memory_format("%s has allocations in the baseline, but none of its kind was captured in the session",
                                f->allocator);
    if (*reason || !limit->allocator || !limit->selection->n_allocators || !f->row->ids[COMPARE_AFTER]) return 0;
    for (size_t i = 0; i < limit->selection->n_allocators; i++)
        if (strcasecmp(limit->selection->allocators[i], limit->allocator) == 0) return 0;
    return reason_of_option(session, limit->selection, f, reason, err);
}

static char *reason_of_problem(const Heapwire__Snapshot *snapshot, const char *advice)
{
    return memory_format("snapshot %s is in doubt: %s%s", format_id(snapshot->number).text, snapshot->problem, advice);
}

/* A problem that this version does not know may go either way. */
void unmeasured_verdicts(const struct measurement *m, const struct figure *f, bool is_over, char **reason)
{
    const Heapwire__Snapshot *snapshot = m->lost.answer->snapshot;
    bool may_invent = strstr(snapshot->problem, SNAPSHOT_MAY_INVENT_LEAKS);
    if (!f->snapshot)
        *reason = memory_format("snapshot %s has not judged %s: name the pool with --scan-pool on `run` or `snapshot`",
                                format_id(snapshot->number).text, f->allocator);
    else if (may_invent ? is_over : *snapshot->problem && !strstr(snapshot->problem, SNAPSHOT_MAY_MISS_LEAKS))
        *reason = reason_of_problem(snapshot, "");
}

void unmeasured_hidden_leaks(const struct subjects *subjects, const struct limit *limit, const struct measurement *m,
                             char **reason)
{
    const Heapwire__Session *s = subjects->sources[COMPARE_AFTER]->session;
    const Heapwire__Snapshot *snapshot = m->lost.answer->snapshot;
    const Heapwire__Snapshot *failed = s->n_failed_snapshots ? s->failed_snapshots[s->n_failed_snapshots - 1] : NULL;
    if (began_late(subjects, COMPARE_AFTER))
        *reason = memory_copy("the session began late, so its snapshots take older memory for roots and may miss "
                              "leaks: record from the start, or limit unfreed bytes");
    else if (strstr(snapshot->problem, SNAPSHOT_MAY_MISS_LEAKS) && !subjects->allows_unseen_calls)
        *reason = reason_of_problem(snapshot, "; to judge the leaks that it found, add --allow-unseen-calls");
    else if (failed && failed->time_ns >= snapshot->time_ns && !*limit->selection->at_time)
        *reason = memory_format("the last snapshot failed (%s); to judge the one before, add --at snapshot:%s",
                                failed->problem, format_id(snapshot->number).text);
}

/* The figure of the stacks that have `text` in them, or its growth. */
static int measure_behind(const struct subjects *subjects, const struct limit *limit, const struct figure *f,
                          const char *text, uint64_t *out, struct heapwire_error *err)
{
    struct measurement m;
    int rc = measure_limit(subjects, limit, text, &m, err);
    *out = 0;
    for (size_t i = 0; rc == 0 && i < m.figures.count; i++) {
        const uint64_t *of = m.figures.items[i].of;
        if (strcmp(m.figures.items[i].allocator, f->allocator) == 0)
            *out = max_u64(*out, of[COMPARE_AFTER] - min_u64(of[COMPARE_BEFORE], of[COMPARE_AFTER]));
    }
    measure_release(&m);
    return rc;
}

/* The system's libraries often have no symbols, and say nothing of it. They hold none of the title's functions. */
static bool hides_functions(const Heapwire__Session *session, const Heapwire__Module *module)
{
    return functions_lack_names(module) &&
           (*module->problem || strcmp(path_file_name(module->path), session->program) == 0);
}

static int reason_of_filter(const struct subjects *subjects, const struct limit *limit, const struct figure *f,
                            uint64_t room, char **reason, struct heapwire_error *err)
{
    const Heapwire__Session *session = subjects->sources[COMPARE_AFTER]->session;
    const char *filter = limit->selection->filter;
    bool names_module = false;
    for (size_t i = 0; i < session->n_modules; i++)
        names_module |= strcasecmp(path_file_name(session->modules[i]->path), filter) == 0;
    for (size_t i = 0; i <= session->n_modules; i++) {
        bool is_truncated = i == session->n_modules;
        if (!is_truncated && (names_module || !hides_functions(session, session->modules[i]))) continue;
        const char *text = is_truncated ? TRUNCATED_STACK : path_file_name(session->modules[i]->path);
        if (!is_truncated && text_find_any_case(text, filter)) continue; /* The filter has all of that module. */
        uint64_t hidden;
        TRY(measure_behind(subjects, limit, f, text, &hidden, err));
        if (hidden > room) {
            *reason =
                memory_format("the filter '%s' cannot be applied to %s%s%s, which may hold enough to break the limit",
                              filter, is_truncated ? "the stacks that are cut short" : "the frames of ",
                              is_truncated ? "" : text, is_truncated ? "" : " that have no symbols");
            return 0;
        }
        room -= hidden;
    }
    return 0;
}

int unmeasured_names(const struct subjects *subjects, const struct limit *limit, const struct measurement *m,
                     const struct figure *f, uint64_t room, char **reason, struct heapwire_error *err)
{
    for (size_t i = 0; limit->of_growth && f->suppressed_bytes > room && i < m->comparison.modules.count; i++) {
        const struct compare_module *module = &m->comparison.modules.items[i];
        if (!module->named_once ||
            !hides_functions(subjects->sources[COMPARE_BEFORE]->session, module->of[COMPARE_BEFORE]))
            continue;
        *reason = memory_format("the baseline has no symbols for %s, so its known leaks cannot be suppressed as the "
                                "session's are",
                                module->name);
        return 0;
    }
    return *limit->selection->filter ? reason_of_filter(subjects, limit, f, room, reason, err) : 0;
}
