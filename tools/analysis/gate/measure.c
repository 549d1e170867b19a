#include "tools/analysis/gate/measure.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "tools/analysis/compare/allocators.h"
#include "tools/analysis/compare/chance.h"
#include "tools/analysis/gate/margin.h"
#include "tools/analysis/session/query.h"

enum { TIME_TEXT_BYTES = 40 };

/* The request's selections are those in *ids. Release that, also after a failure. */
static int make_request(const struct subjects *subjects, const struct limit *limit,
                        const Heapwire__Selection *selection, struct pool_ids *ids, struct compare_request *out,
                        struct heapwire_error *err)
{
    const struct source *sources[COMPARE_SIDES] = {limit->of_growth ? subjects->sources[COMPARE_BEFORE] : NULL,
                                                   subjects->sources[COMPARE_AFTER]};
    *out = (struct compare_request){.sides = {{sources[COMPARE_BEFORE], &ids->selections[COMPARE_BEFORE], "baseline"},
                                              {sources[COMPARE_AFTER], &ids->selections[COMPARE_AFTER], ""}},
                                    .after_needs_names = true};
    return pool_ids_follow(sources, selection, selection, ids, err);
}

/* A figure for each allocator, with whether the selection has any of its allocations. */
static int list_allocators(const struct compare_request *request, struct measurement *m, struct heapwire_error *err)
{
    TRY(compare_run(request, &m->comparison, err));
    for (size_t i = 0; i < m->comparison.allocators.count; i++) {
        const struct compare_allocator *a = &m->comparison.allocators.items[i];
        struct figure f = {.allocator = a->allocator, .name = a->name, .row = a};
        /* A sample with nothing in it still bounds the heap, unless a filter may be what has emptied it. */
        for (int side = 0; side < COMPARE_SIDES; side++)
            f.matches[side] = a->totals.of[side][COMPARE_ALLOCATION_COUNT] ||
                              a->set_aside.of[side][COMPARE_ALLOCATION_COUNT] ||
                              (a->totals.interval_bytes[side] && !budget_has_filters(request->sides[side].selection));
        TRY(array_push(&m->figures, err, f));
    }
    return 0;
}

static int measure_unfreed(struct compare_request request, struct suppressions *suppressions, struct measurement *m,
                           struct heapwire_error *err)
{
    struct suppressor suppressor = {.list = suppressions, .request = &request};
    request.unfreed_only = true;
    request.set_aside = suppressions->count ? suppressor_covers : NULL;
    request.context = &suppressor;
    int rc = list_allocators(&request, m, err);
    free(suppressor.known.items);
    for (size_t i = 0; i < m->figures.count; i++) {
        struct figure *f = &m->figures.items[i];
        for (int side = 0; side < COMPARE_SIDES; side++) {
            f->of[side] = f->row->totals.of[side][COMPARE_UNFREED_BYTES];
            f->noise[side] = chance_noise(&f->row->totals, side, COMPARE_UNFREED_BYTES);
        }
        f->suppressed_bytes = f->row->set_aside.of[COMPARE_AFTER][COMPARE_UNFREED_BYTES];
    }
    return rc;
}

/* What was allocated after the snapshot does not count as a match, since it could not have been found lost. A limit on
 * all allocators is for those that have blocks. */
static int measure_lost(struct compare_request request, struct suppressions *suppressions, struct measurement *m,
                        struct heapwire_error *err)
{
    Heapwire__Selection selection = *request.sides[COMPARE_AFTER].selection;
    TRY(lost_measure(request.sides[COMPARE_AFTER].source, &selection, suppressions, &m->lost, err));
    const Heapwire__Snapshot *snapshot = m->lost.answer->snapshot;
    char moment[TIME_TEXT_BYTES];
    snprintf(moment, sizeof moment, "snapshot:%" PRIu64, snapshot->number);
    selection.at_time = moment;
    selection.reach = HEAPWIRE__SELECTION__REACH__REACH_ANY;
    request.sides[COMPARE_AFTER].selection = &selection;
    request.totals_only = true;
    TRY(list_allocators(&request, m, err));

    size_t count = 0;
    for (size_t i = 0; i < m->figures.count; i++) {
        struct figure f = m->figures.items[i];
        if (allocators_capture_kind(f.allocator) == HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL) continue;
        const Heapwire__LeakTotals *totals = lost_totals(&m->lost, f.allocator);
        if (totals) {
            f.of[COMPARE_AFTER] = totals->lost->lost_bytes;
            f.suppressed_bytes = totals->suppressed_bytes;
            f.time_ns[COMPARE_AFTER] = snapshot->time_ns;
            f.snapshot = snapshot->number;
        }
        m->figures.items[count++] = f;
    }
    m->figures.count = count;
    return 0;
}

static int measure_peaks(struct compare_request request, struct measurement *m, struct heapwire_error *err)
{
    request.peaks = request.totals_only = true;
    TRY(list_allocators(&request, m, err));
    for (size_t i = 0; i < m->figures.count; i++) {
        struct figure *f = &m->figures.items[i];
        for (int side = 0; side < COMPARE_SIDES; side++) {
            const Heapwire__Status *status = m->comparison.status[side];
            f->of[side] = f->row->peak_bytes[side];
            f->time_ns[side] = f->row->peak_ns[side];
            f->noise[side] = chance_peak_noise(f->row, side);
            /* A stretch in which nothing is allocated still has a usage. */
            f->matches[side] |= f->of[side] && status->from_ns < status->to_ns;
        }
    }
    return 0;
}

static int measure_process(const struct compare_request *request, const char *name, struct measurement *m,
                           struct heapwire_error *err)
{
    struct figure f = {.allocator = strcasecmp(name, "resident") == 0 ? "resident" : "private"};
    f.name = f.allocator;
    for (int side = 0; side < COMPARE_SIDES; side++) {
        if (!request->sides[side].source) continue;
        Heapwire__Response *answer;
        int rc = source_ask_peaks(request->sides[side].source, request->sides[side].selection, &answer, err);
        if (rc < 0) return error_set(err, rc, "%s%s", side == COMPARE_BEFORE ? "baseline: " : "", err->message);
        for (size_t i = 0; i < answer->n_process_counters; i++) {
            const Heapwire__ProcessCounter *counter = answer->process_counters[i];
            if (strcmp(counter->name, f.name) != 0) continue;
            f.of[side] = counter->peak_bytes;
            f.time_ns[side] = counter->peak_ns;
            f.matches[side] = counter->peak_bytes && answer->status->from_ns < answer->status->to_ns;
        }
        source_release(answer);
    }
    return array_push(&m->figures, err, f);
}

static void add_game_frame(const struct limit *limit, const Heapwire__FrameTotals *game_frame, struct measurement *m)
{
    for (size_t i = 0; i < game_frame->n_allocators; i++) {
        const Heapwire__Totals *totals = query_totals(game_frame->allocators[i]->totals);
        bool of_bytes = limit->measure == MEASURE_GAME_FRAME_BYTES;
        uint64_t value = of_bytes ? totals->allocated_bytes : totals->allocation_count;
        uint64_t error = of_bytes ? totals->allocated_bytes_error : totals->allocation_count_error;
        for (size_t j = 0; j < m->figures.count; j++) {
            struct figure *f = &m->figures.items[j];
            if (strcmp(f->allocator, game_frame->allocators[i]->allocator) != 0) continue;
            struct noise noise = (of_bytes ? noise_from_bytes_error : noise_from_count_error)(
                f->row->totals.interval_bytes[COMPARE_AFTER], error);
            f->over_count += margin_frame_is_over(value, noise, limit->value, m->game_frame_count);
            f->highest_possible = max_u64(f->highest_possible, add_capped(value, error));
            if (value <= f->of[COMPARE_AFTER]) break;
            f->of[COMPARE_AFTER] = value;
            f->noise[COMPARE_AFTER] = noise;
            f->game_frame = game_frame->frame;
            f->game_frame_is_open = game_frame->open;
            break;
        }
    }
}

/* Frames that allocate nothing are what such a limit is after, so the filters need only match somewhere in the session.
 */
static int measure_game_frames(struct compare_request request, const struct limit *limit, struct measurement *m,
                               struct heapwire_error *err)
{
    Heapwire__Selection selection = *request.sides[COMPARE_AFTER].selection, whenever = selection;
    whenever.from_time = whenever.to_time = whenever.at_time = "";
    request.sides[COMPARE_AFTER].selection = &whenever;
    request.totals_only = true;
    TRY(list_allocators(&request, m, err));
    /* A frame without a sample is not listed, and has an error all the same. */
    for (struct figure *f = m->figures.items; f < array_end(&m->figures); f++) {
        f->noise[COMPARE_AFTER] = (limit->measure == MEASURE_GAME_FRAME_BYTES ? noise_of_bytes : noise_of_count)(
            f->row->totals.interval_bytes[COMPARE_AFTER], 0);
        f->highest_possible = noise_error(f->noise[COMPARE_AFTER]);
    }

    Heapwire__FramesQuery query = HEAPWIRE__FRAMES_QUERY__INIT;
    Heapwire__Response *answer;
    TRY(source_ask(request.sides[COMPARE_AFTER].source, &selection, &query.base, &answer, err));
    m->game_frame_count = answer->n_frame_totals;
    for (size_t i = 0; i < answer->n_frame_totals; i++) add_game_frame(limit, answer->frame_totals[i], m);
    source_release(answer);
    return 0;
}

int measure_limit(const struct subjects *subjects, const struct limit *limit, const char *filter,
                  struct measurement *out, struct heapwire_error *err)
{
    *out = (struct measurement){0};
    Heapwire__Selection selection = *limit->selection;
    if (filter) selection.filter = (char *)filter;
    if (limit->allocator) {
        selection.allocators = (char **)&limit->allocator;
        selection.n_allocators = !limit->of_process;
    }
    struct compare_request request;
    TRY(make_request(subjects, limit, &selection, &out->ids, &request, err));
    if (limit->allocator && limit->of_process) return measure_process(&request, limit->allocator, out, err);
    if (limit->measure == MEASURE_UNFREED) return measure_unfreed(request, subjects->suppressions, out, err);
    if (limit->measure == MEASURE_LOST) return measure_lost(request, subjects->suppressions, out, err);
    return limit->measure == MEASURE_PEAK ? measure_peaks(request, out, err)
                                          : measure_game_frames(request, limit, out, err);
}

void measure_release(struct measurement *m)
{
    free(m->figures.items);
    compare_release(&m->comparison);
    lost_release(&m->lost);
    pool_ids_release(&m->ids);
    *m = (struct measurement){0};
}

/* "peak" is exact among events of one time, but knows only an allocator's highest in the whole session. */
static void select_peak(const struct source *source, const struct figure *f, enum compare_side side,
                        Heapwire__Selection *s, char time[TIME_TEXT_BYTES])
{
    const Heapwire__AllocatorSummary *whole =
        f->row && f->row->ids[side] ? source_allocator(source, f->row->ids[side]) : NULL;
    snprintf(time, TIME_TEXT_BYTES, "%" PRIu64 "ns", add_capped(f->time_ns[side], 1));
    s->from_time = s->to_time = "";
    s->at_time = whole && whole->peak_bytes == f->of[side] && whole->peak_ns == f->time_ns[side] ? "peak" : time;
    if (!f->of[side]) s->at_time = "start";
}

static int compare_causes(struct compare_request request, Heapwire__Selection selections[COMPARE_SIDES],
                          const struct limit *limit, const struct figure *f, struct comparison *out,
                          struct heapwire_error *err)
{
    static char *backed_by_memory[] = {"heap", "virtual", "mapped"};
    char times[COMPARE_SIDES][TIME_TEXT_BYTES];
    for (int side = 0; side < COMPARE_SIDES; side++) {
        const char *const *id = f->row && f->row->ids[side] ? &f->row->ids[side] : &f->allocator;
        selections[side].allocators = f->row ? (char **)id : backed_by_memory;
        selections[side].n_allocators = f->row ? 1 : COUNT_OF(backed_by_memory) - (strcmp(f->name, "private") == 0);
        if (limit->measure == MEASURE_PEAK && request.sides[side].source)
            select_peak(request.sides[side].source, f, side, &selections[side], times[side]);
    }
    request.unfreed_only = limit->measure == MEASURE_PEAK;
    if (limit->measure != MEASURE_PEAK) {
        snprintf(times[0], TIME_TEXT_BYTES, "frame:%" PRIu64, f->game_frame);
        snprintf(times[1], TIME_TEXT_BYTES, "frame:%" PRIu64, f->game_frame + 1);
        selections[COMPARE_AFTER].from_time = times[0];
        selections[COMPARE_AFTER].to_time = f->game_frame_is_open ? "" : times[1];
        request.sort = limit->measure == MEASURE_GAME_FRAME_BYTES ? COMPARE_ALLOCATED_BYTES : COMPARE_ALLOCATION_COUNT;
    }
    int rc = compare_run(&request, out, err);
    if (rc != HEAPWIRE_ENOTFOUND || limit->measure != MEASURE_PEAK) return rc;
    /* A folded session has the peak of any range, but what was live then only for the whole session's. The verdict
     * stands without its causes. */
    compare_release(out);
    for (int side = 0; side < COMPARE_SIDES; side++) selections[side].at_time = "start";
    return compare_run(&request, out, err);
}

int measure_causes(const struct subjects *subjects, const struct limit *limit, const struct figure *f,
                   struct comparison *out, struct heapwire_error *err)
{
    struct pool_ids ids;
    struct compare_request request;
    int rc = make_request(subjects, limit, limit->selection, &ids, &request, err);
    if (rc == 0) rc = compare_causes(request, ids.selections, limit, f, out, err);
    pool_ids_release(&ids);
    return rc;
}
