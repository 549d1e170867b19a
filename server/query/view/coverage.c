#include "server/query/view/coverage.h"

#include <inttypes.h>
#include <stdarg.h>

#include "proto/base/numbers.h"
#include "proto/base/units.h"
#include "proto/wire/caveats.h"
#include "proto/wire/end_cause.h"
#include "server/query/view/unseen.h"
#include "server/query/view/view.h"

enum { MAX_GAP_WARNINGS = 5, MAX_NOTICES = 64 };

static const char UNCERTAIN[] = "unfreed figures may be too high, because frees may have been lost";

int view_warn(struct view *v, struct heapwire_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(&v->arena, format, arguments);
    va_end(arguments);
    if (!text) return error_no_memory(err);
    TRY(array_push(&v->coverage.warnings, err, text));
    v->session.warnings = v->coverage.warnings.items;
    v->session.n_warnings = v->coverage.warnings.count;
    return 0;
}

/* Warns with the first column of up to max_count rows, counts all rows, and closes the cursor. */
static int warn_of_rows(struct view *v, struct cursor c, size_t max_count, size_t *count)
{
    for (*count = 0; cursor_next(&c); ++*count) {
        if (*count >= max_count) continue;
        const char *text = cursor_text(&c, 0, &v->arena);
        if (c.rc == 0) c.rc = view_warn(v, c.err, "%s", text);
    }
    return cursor_close(&c);
}

int view_warn_of_symbols(struct view *v, struct heapwire_error *err)
{
    enum { MAX_WARNINGS = 3 };
    size_t count;
    TRY(warn_of_rows(v, store_query(v->store, STMT_SELECT_MODULE_PROBLEMS, err, NO_VALUES), MAX_WARNINGS, &count));
    if (count <= MAX_WARNINGS) return 0;
    return view_warn(v, err, "%zu more %s no symbols: see `heapwire info`", count - MAX_WARNINGS,
                     count - MAX_WARNINGS == 1 ? "module has" : "modules have");
}

static int add_caveat(struct view *v, const char *code, struct heapwire_error *err)
{
    return array_push(&v->coverage.caveats, err, (char *)code);
}

static int assess_start(struct view *v, struct heapwire_error *err)
{
    char size[UNITS_TEXT_BYTES];
    if (v->session.previous_session_id) {
        TRY(add_caveat(v, CAVEAT_CONTINUED, err));
        TRY(view_warn(v, err,
                      "the session is incomplete: it only continues session %" PRIu64
                      ", which broke off, and lacks the blocks that were live then and all calls in between",
                      v->session.previous_session_id));
    }
    if (!v->facts.began_late) return 0;
    TRY(add_caveat(v, CAVEAT_BEGAN_LATE, err));
    bool has_frees = v->facts.evidence.older_heap_bytes && !v->session.sample_bytes;
    return view_warn(v, err,
                     "the title ran before the capture began, so older blocks are missing, and peaks and live totals "
                     "are too low%s%s%s",
                     has_frees ? "; it has since freed " : "",
                     has_frees ? units_format_size(size, v->facts.evidence.older_heap_bytes) : "",
                     has_frees ? " of those on the heap" : "");
}

static int assess_sampling(struct view *v, struct heapwire_error *err)
{
    char size[UNITS_TEXT_BYTES];
    if (!v->session.sample_bytes) return 0;
    TRY(add_caveat(v, CAVEAT_SAMPLED, err));
    return view_warn(v, err,
                     "the heap was sampled once in %s on average, so its figures are estimates, each within its error "
                     "95 times in 100; peaks and the first rows of a ranking tend to be too high, and small stacks may "
                     "be missing",
                     units_format_size(size, v->session.sample_bytes));
}

static int assess_window(struct view *v, struct heapwire_error *err)
{
    char time[UNITS_TEXT_BYTES], size[UNITS_TEXT_BYTES], keep[UNITS_TEXT_BYTES];
    const struct window *w = &v->facts.window;
    if (window_is_folded(w)) {
        TRY(add_caveat(v, CAVEAT_FOLDED, err));
        TRY(view_warn(v, err,
                      "the session is folded before %s: of that part it has the totals and the blocks that were still "
                      "live, but no other single events",
                      units_format_exact_time(time, w->start.time_ns)));
    }
    if (!w->keep.size_bytes || v->session.file_bytes <= w->keep.size_bytes) return 0;
    return view_warn(v, err,
                     "the file has %s, which is more than --keep %s: its live blocks, stacks, marks and snapshots take "
                     "that much, or a slow reader kept its old events from being deleted",
                     units_format_size(size, v->session.file_bytes), units_format_size(keep, w->keep.size_bytes));
}

static int assess_end(struct view *v, struct heapwire_error *err)
{
    char at[UNITS_TEXT_BYTES], ending[END_CAUSE_TEXT_BYTES];
    Heapwire__Session *s = &v->session;
    if (s->live) return 0;
    end_cause_describe(ending, s);
    if (!(s->ending = arena_copy(&v->arena, ending, strlen(ending)))) return error_no_memory(err);
    if (end_cause_of(s) == END_CONFINED) {
        TRY(add_caveat(v, CAVEAT_CONFINED, err));
        return view_warn(v, err, "the session is incomplete: it ends at %s, while the title ran on unrecorded",
                         units_format_duration(at, s->duration_ns));
    }
    if (end_cause_has_goodbye(end_cause_of(s))) return 0;
    TRY(add_caveat(v, CAVEAT_CUT_SHORT, err));
    return view_warn(v, err,
                     "the session is incomplete: it breaks off at %s, because %s%s%s%s, and later events are missing",
                     units_format_duration(at, s->duration_ns), end_cause_reason(s->end_cause),
                     *v->facts.end_detail ? " (" : "", v->facts.end_detail, *v->facts.end_detail ? ")" : "");
}

static int warn_of_gap(struct view *v, const Heapwire__Gap *gap, struct heapwire_error *err)
{
    char from[UNITS_TEXT_BYTES], to[UNITS_TEXT_BYTES];
    units_format_duration(from, gap->from_ns);
    units_format_duration(to, gap->to_ns);
    if (!gap->event_count)
        return view_warn(v, err, "events were lost from %s to %s, because %s", from, to, end_cause_reason(gap->cause));
    return view_warn(v, err,
                     "%" PRIu64 " %s lost from %s to %s, because %s: totals are too low, and a block "
                     "made before then may look unfreed",
                     gap->event_count, gap->event_count == 1 ? "event was" : "events were", from, to,
                     end_cause_reason(gap->cause));
}

/* A session that was cut short has one more, of no length, at its end. */
static size_t inner_gap_count(const struct view *v)
{
    size_t count = v->facts.gaps.count;
    return count -
           (count && !v->session.live && strcmp(v->facts.gaps.items[count - 1].cause, v->session.end_cause) == 0);
}

static int assess_gaps(struct view *v, struct heapwire_error *err)
{
    size_t count = inner_gap_count(v);
    if (count) TRY(add_caveat(v, CAVEAT_EVENTS_LOST, err));
    for (size_t i = 0; i < min_u64(count, MAX_GAP_WARNINGS); i++) TRY(warn_of_gap(v, &v->facts.gaps.items[i], err));
    if (count <= MAX_GAP_WARNINGS) return 0;
    return view_warn(v, err, "%" PRIu64 " events were lost in all, in %zu gaps that `heapwire info` lists",
                     v->session.lost_event_count, count);
}

static int warn_of_notes(struct view *v, const char *kind, size_t *count, struct heapwire_error *err)
{
    return warn_of_rows(v, store_query(v->store, STMT_SELECT_NOTES, err, VALUES(value_text(kind))), MAX_NOTICES, count);
}

/* A gap explains frees and allocations that do not match, and swells the agent's own memory. */
static bool can_show_unseen_calls(const struct view *v)
{
    return !inner_gap_count(v);
}

/* How many of facts.hooked_mismatches show unseen calls. */
static size_t doubted_hooked_count(const struct view *v)
{
    return can_show_unseen_calls(v) ? v->facts.hooked_mismatches.count : 0;
}

static int assess_unseen_calls(struct view *v, struct heapwire_error *err)
{
    size_t notice_count;
    bool has_own_allocator = false;
    TRY(warn_of_notes(v, "unseen", &notice_count, err));
    v->coverage.heap_frees_unseen = can_show_unseen_calls(v) && unseen_has_mismatches(v);
    if (v->coverage.heap_frees_unseen) TRY(unseen_warn_of_mismatches(v, err));
    for (size_t i = 0; i < doubted_hooked_count(v); i++)
        TRY(unseen_warn_of_hooked(v, &v->facts.hooked_mismatches.items[i], err));
    if (can_show_unseen_calls(v) && !notice_count) TRY(unseen_look_for_allocator(v, &has_own_allocator, err));
    bool has_sign = notice_count || v->coverage.heap_frees_unseen || doubted_hooked_count(v) || has_own_allocator;
    return has_sign ? add_caveat(v, CAVEAT_CALLS_UNSEEN, err) : 0;
}

static int assess_matching(struct view *v, struct heapwire_error *err)
{
    uint64_t custom_count = v->facts.custom_superseded_count, other_count = v->session.superseded_count - custom_count;
    uint64_t ambiguous_count = v->facts.evidence.ambiguous_free_count;
    if (v->coverage.heap_frees_unseen) other_count -= min_u64(other_count, v->facts.evidence.superseded_heap_count);
    for (size_t i = 0; i < doubted_hooked_count(v); i++)
        custom_count -= min_u64(custom_count, v->facts.hooked_mismatches.items[i].superseded_count);
    if (custom_count)
        TRY(view_warn(v, err,
                      "%" PRIu64 " live %s superseded by newer allocations and "
                      "counted as freed then: if an arena is reset, record that with heapwire_free_all "
                      "or --hook ID:free_all:FUNCTION",
                      custom_count,
                      custom_count == 1 ? "range of a custom allocator was" : "ranges of custom allocators were"));
    if (other_count)
        TRY(view_warn(v, err,
                      "%" PRIu64 " live %s superseded by newer allocations and counted as freed then: %s not seen",
                      other_count, other_count == 1 ? "block was" : "blocks were",
                      other_count == 1 ? "its free was" : "their frees were"));
    if (!ambiguous_count) return 0;
    TRY(add_caveat(v, CAVEAT_FREES_AMBIGUOUS, err));
    return view_warn(v, err,
                     "%" PRIu64
                     " %s of a custom allocator could mean more than one block, so its figures may be wrong: "
                     "give a size in every free, or record each free before its memory is released",
                     ambiguous_count, ambiguous_count == 1 ? "free" : "frees");
}

/* Of any allocator that holds memory, which address space and mapped files do not. */
static uint64_t largest_peak_bytes(const struct view *v)
{
    uint64_t largest_bytes = 0;
    for (size_t id = 0; id < v->allocators.count; id++)
        if (id != ALLOCATOR_RESERVED && id != ALLOCATOR_MAPPED)
            largest_bytes = max_u64(largest_bytes, unseen_highest_peak(v, &v->allocators.items[id]));
    return largest_bytes;
}

/* On Linux a child starts out with its parent's resident pages, so only one that is clearly larger has grown so. A
 * child that was left running may not have grown yet, and counts if the parent did next to nothing. */
static int assess_children(struct view *v, struct heapwire_error *err)
{
    enum { MARGIN_BYTES = 4 << 20, IDLE_BYTES = 1 << 20 };
    char own[UNITS_TEXT_BYTES], child[UNITS_TEXT_BYTES];
    const struct evidence *e = &v->facts.evidence;
    Heapwire__Session *s = &v->session;
    bool has_ended = end_cause_of(s) != END_STOPPED;
    if (!s->unrecorded_child_count || !e->peak_resident_bytes) return 0;
    if (e->child_peak_resident_bytes > e->peak_resident_bytes + e->peak_resident_bytes / 8 + MARGIN_BYTES)
        s->wrapper_evidence = arena_printf(&v->arena, "an unrecorded child grew to %s, and the recorded process to %s",
                                           units_format_size(child, e->child_peak_resident_bytes),
                                           units_format_size(own, e->peak_resident_bytes));
    else if (has_ended && e->running_child_count && largest_peak_bytes(v) < IDLE_BYTES)
        s->wrapper_evidence = "the recorded process allocated next to nothing, and left an unrecorded child running";
    else
        return 0;
    if (!s->wrapper_evidence) return error_no_memory(err);
    return view_warn(v, err, "this may be a launcher and not the title: %s", s->wrapper_evidence);
}

/* Nobody asked for the one at exit, so only a query that needs it tells why it is missing. */
static int warn_of_failed_snapshots(struct view *v, struct heapwire_error *err)
{
    enum { MAX_WARNINGS = 3 };
    char at[UNITS_TEXT_BYTES];
    size_t count = 0;
    for (const Heapwire__Snapshot *s = v->snapshots.failed.items; s < array_end(&v->snapshots.failed); s++)
        if (strcmp(s->cause, "exit") != 0 && count++ < MAX_WARNINGS)
            TRY(view_warn(v, err, "no snapshot was taken at %s, because %s", units_format_duration(at, s->time_ns),
                          s->problem));
    if (count <= MAX_WARNINGS) return 0;
    return view_warn(v, err, "%zu snapshots failed in all, which `heapwire info` lists", v->snapshots.failed.count);
}

static bool is_doubted_hooked(const struct view *v, uint64_t key)
{
    for (size_t i = 0; i < doubted_hooked_count(v); i++)
        if (v->facts.hooked_mismatches.items[i].key == key) return true;
    return false;
}

/* A gap can hide the frees of all that was made before its end. */
static bool is_uncertain(const struct view *v, const bool *allocators, uint64_t from_ns, uint64_t to_ns)
{
    for (size_t i = 0; i < v->facts.gaps.count; i++)
        if (v->facts.gaps.items[i].to_ns >= from_ns && v->facts.gaps.items[i].from_ns <= to_ns) return true;
    bool of_heap = v->coverage.heap_frees_unseen || v->facts.may_lack_heap_frees;
    bool of_custom = v->facts.evidence.ambiguous_free_count || v->facts.may_lack_custom_frees;
    if (!allocators) return of_heap || of_custom || doubted_hooked_count(v);
    for (size_t id = 0; id < v->allocators.count; id++) {
        enum allocator_kind kind = v->allocators.items[id].kind;
        bool is_heap = kind == ALLOCATOR_HEAP || kind == ALLOCATOR_HEAP_HANDLE;
        if (!allocators[id]) continue;
        if (is_heap && of_heap) return true;
        if (kind == ALLOCATOR_CUSTOM && (of_custom || is_doubted_hooked(v, v->allocators.items[id].key))) return true;
    }
    return false;
}

bool coverage_needs_names(const struct view *v)
{
    return can_show_unseen_calls(v) &&
           (unseen_has_mismatches(v) || doubted_hooked_count(v) || unseen_has_too_little_heap(v));
}

int coverage_assess(struct view *v, struct heapwire_error *err)
{
    Heapwire__Session *s = &v->session;
    size_t notice_count;
    v->coverage.caveats.count = v->coverage.warnings.count = s->n_warnings = 0;
    if (v->facts.evidence.private_growth_bytes || v->facts.evidence.running_child_count)
        TRY(view_need_allocators(v, err));
    TRY(assess_start(v, err));
    TRY(assess_sampling(v, err));
    TRY(assess_window(v, err));
    TRY(assess_end(v, err));
    TRY(assess_gaps(v, err));
    TRY(assess_unseen_calls(v, err));
    TRY(warn_of_notes(v, "notice", &notice_count, err));
    TRY(assess_matching(v, err));
    TRY(assess_children(v, err));
    TRY(warn_of_failed_snapshots(v, err));
    s->caveats = v->coverage.caveats.items;
    s->n_caveats = v->coverage.caveats.count;
    s->complete =
        !s->live && s->n_caveats == (size_t)v->facts.began_late + (s->sample_bytes != 0) + (s->window_from_ns != 0);
    s->unfreed_uncertain = is_uncertain(v, NULL, 0, UINT64_MAX);
    return s->unfreed_uncertain ? view_warn(v, err, "%s", UNCERTAIN) : 0;
}

int coverage_describe_answer(struct view *v, const bool *allocators, uint64_t from_ns, uint64_t to_ns,
                             Heapwire__Status *status, struct heapwire_error *err)
{
    status->complete = v->session.complete;
    status->sample_bytes = v->session.sample_bytes;
    status->window_from_ns = v->session.window_from_ns;
    status->caveats = v->session.caveats;
    status->n_caveats = v->session.n_caveats;
    status->unfreed_uncertain = is_uncertain(v, allocators, from_ns, to_ns);
    TRY(arena_new(&v->arena, status->warnings, v->coverage.warnings.count, err));
    for (size_t i = 0; i < v->coverage.warnings.count; i++)
        if (status->unfreed_uncertain || strcmp(v->coverage.warnings.items[i], UNCERTAIN) != 0)
            status->warnings[status->n_warnings++] = v->coverage.warnings.items[i];
    return 0;
}
