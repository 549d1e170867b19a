#include "server/ingest/write/reports.h"

#include <stdio.h>

#include "proto/base/numbers.h"
#include "server/ingest/write/session_row.h"
#include "server/ingest/write/title_text.h"

enum { MAX_NOTICES = 64 };
static const uint64_t MAX_TIME_NS = (uint64_t)1 << 62;

void reports_note_time(struct reports *r, uint64_t time_ns)
{
    r->clock_ns = max_u64(r->clock_ns, min_u64(time_ns, MAX_TIME_NS));
}

int reports_add_notice(struct reports *r, ProtobufCBinaryData text, bool calls_unseen, struct store *s,
                       struct heapwire_error *err)
{
    if (r->notice_counts[calls_unseen]++ >= MAX_NOTICES) return 0;
    return session_row_add_note(s, calls_unseen ? "unseen" : "notice", text, err);
}

int reports_doubt_frees(struct reports *r, bool of_custom, struct store *s, struct heapwire_error *err)
{
    if (r->doubts_frees[of_custom]) return 0;
    r->doubts_frees[of_custom] = true;
    return store_run(s, STMT_INSERT_NOTE, err,
                     VALUES(value_text("unseen_frees"), value_text(of_custom ? "custom" : "heap")));
}

int reports_add_gap(struct reports *r, const Heapwire__Gap *gap, struct store *s, struct heapwire_error *err)
{
    uint64_t to_ns = min_u64(gap->to_ns, MAX_TIME_NS);
    char *cause = title_string(gap->cause);
    if (!cause) return error_no_memory(err);
    reports_note_time(r, to_ns);
    r->has_gaps = true;
    r->lost_event_count += gap->event_count;
    int rc = store_run(s, STMT_INSERT_GAP, err,
                       VALUES(value_number(min_u64(gap->from_ns, to_ns)), value_number(to_ns),
                              value_number(gap->event_count), value_text(cause)));
    free(cause);
    return rc;
}

int reports_add_sample(struct reports *r, const Heapwire__MemorySample *sample, struct store *s,
                       struct heapwire_error *err)
{
    if (!r->peak_private_bytes) r->first_private_bytes = sample->private_bytes;
    r->peak_private_bytes = max_u64(r->peak_private_bytes, sample->private_bytes);
    r->static_bytes = max_u64(r->static_bytes, sample->static_bytes);
    return store_run(s, STMT_PUT_PROCESS_MEMORY, err,
                     VALUES(value_number(min_u64(sample->time_ns, MAX_TIME_NS)), value_number(sample->resident_bytes),
                            value_number(sample->private_bytes)));
}

void reports_note_goodbye(struct reports *r, const Heapwire__Goodbye *goodbye)
{
    const Heapwire__RecordingCut *cut = goodbye->recording_cut;
    r->said_goodbye = !cut;
    r->is_cut = cut != NULL;
    if (cut) {
        r->title_was_killed = cut->title_was_killed;
        snprintf(r->cut_detail, sizeof r->cut_detail, "%s", cut->detail);
        return;
    }
    r->goodbye = *goodbye;
    r->goodbye.base.n_unknown_fields = 0; /* They are the caller's. */
    if (goodbye->status) {
        r->exit_status = *goodbye->status;
        r->exit_status.base.n_unknown_fields = 0;
        r->goodbye.status = &r->exit_status;
    }
    reports_note_time(r, goodbye->time_ns);
}

void reports_explain_end(const struct reports *r, enum end_cause *cause, const char **detail)
{
    if (!r->is_cut) return;
    *cause = r->title_was_killed ? END_KILLED : END_RECORDING_CUT;
    *detail = *r->cut_detail ? r->cut_detail : NULL;
}
