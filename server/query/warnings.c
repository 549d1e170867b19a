/* Says in words why a session's numbers may not be the whole truth. */
#include <inttypes.h>

#include "proto/units.h"
#include "server/base/numbers.h"
#include "server/query/view.h"

enum { MAX_GAP_WARNINGS = 5, MAX_SYMBOL_WARNINGS = 3 };

static const char *explain(const char *cause)
{
    static const struct {
        const char *cause, *words;
    } causes[] = {
        {"buffer_full", "the agent's buffer was full"},
        {"disconnected", "the connection to the title was lost"},
        {"killed", "the title was killed"},
        {"collector_stopped", "the collector was stopped"},
        {"collector_crashed", "the collector died"},
        {"copied", "this is a copy, made while it was being recorded"},
        {"storage_error", "the session could not be stored"},
        {"limit", "a limit was reached"},
        {"protocol_error", "the agent sent a bad message"},
    };
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (strcmp(cause, causes[i].cause) == 0) return causes[i].words;
    return cause;
}

static int warn_of_gap(struct view *v, const Heapwire__Gap *gap, struct heapwire_error *err)
{
    char from[UNITS_TEXT_BYTES], to[UNITS_TEXT_BYTES];
    units_format_duration(from, gap->from_ns);
    units_format_duration(to, gap->to_ns);
    if (!gap->event_count)
        return view_warn(v, err, "events were lost from %s to %s, because %s", from, to, explain(gap->cause));
    return view_warn(v, err,
                     "%" PRIu64 " %s lost from %s to %s, because %s: totals are too low, and a block "
                     "made before then may look unfreed",
                     gap->event_count, gap->event_count == 1 ? "event was" : "events were", from, to,
                     explain(gap->cause));
}

static int warn_of_gaps(struct view *v, struct heapwire_error *err)
{
    size_t count = v->gaps.count;
    if (!count) return 0;
    const Heapwire__Gap *last = &v->gaps.items[count - 1];
    if (strcmp(last->cause, v->session.end_cause) == 0) {
        char at[UNITS_TEXT_BYTES];
        count--;
        TRY(view_warn(v, err,
                      "the session is incomplete: it breaks off at %s, because %s%s%s%s, and later events are missing",
                      units_format_duration(at, last->from_ns), explain(last->cause), *v->end_detail ? " (" : "",
                      v->end_detail, *v->end_detail ? ")" : ""));
    }
    for (size_t i = 0; i < min_u64(count, MAX_GAP_WARNINGS); i++) TRY(warn_of_gap(v, &v->gaps.items[i], err));
    if (count <= MAX_GAP_WARNINGS) return 0;
    return view_warn(v, err, "%" PRIu64 " events were lost in all, in %zu gaps that `heapwire info` lists",
                     v->session.lost_event_count, count);
}

/* Adds the first column of up to max_count rows, and counts the rest. */
static int warn_of_rows(struct view *v, struct cursor c, size_t max_count, size_t *more_count)
{
    for (size_t count = 0; cursor_next(&c); count++) {
        if (count >= max_count) {
            ++*more_count;
            continue;
        }
        const char *text = cursor_text(&c, 0, &v->arena);
        if (c.rc == 0) c.rc = view_warn(v, c.err, "%s", text);
    }
    return cursor_close(&c);
}

int view_warn_of_losses(struct view *v, struct heapwire_error *err)
{
    enum { MAX_NOTICES = 64 };
    size_t ignored = 0;
    TRY(warn_of_gaps(v, err));
    TRY(warn_of_rows(v, store_query(v->store, STMT_SELECT_NOTES, err, VALUES(value_text("notice"))), MAX_NOTICES,
                     &ignored));
    uint64_t custom_count = v->custom_superseded_count, other_count = v->session.superseded_count - custom_count;
    if (custom_count)
        TRY(view_warn(v, err,
                      "%" PRIu64 " live %s superseded by newer allocations and "
                      "counted as freed then: if an arena is reset, record that with heapwire_free_all",
                      custom_count,
                      custom_count == 1 ? "range of a custom allocator was" : "ranges of custom allocators were"));
    if (other_count)
        TRY(view_warn(v, err,
                      "%" PRIu64 " live %s superseded by newer allocations and counted as freed then: %s not seen",
                      other_count, other_count == 1 ? "block was" : "blocks were",
                      other_count == 1 ? "its free was" : "their frees were"));
    return 0;
}

int view_warn_of_symbols(struct view *v, struct heapwire_error *err)
{
    size_t more_count = 0;
    TRY(warn_of_rows(v, store_query(v->store, STMT_SELECT_MODULE_PROBLEMS, err, NO_VALUES), MAX_SYMBOL_WARNINGS,
                     &more_count));
    if (!more_count) return 0;
    return view_warn(v, err, "%zu more %s no symbols: see `heapwire info`", more_count,
                     more_count == 1 ? "module has" : "modules have");
}
