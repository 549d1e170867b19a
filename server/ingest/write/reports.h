/* reports.h: stores what an agent reports beside its events: gaps, samples of its memory, notices and its goodbye.
 * A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_WRITE_REPORTS_H
#define HEAPWIRE_SERVER_INGEST_WRITE_REPORTS_H

#include "heapwire.pb-c.h"
#include "proto/wire/end_cause.h"
#include "server/store/store.h"

struct reports {
    uint64_t clock_ns; /* The latest time that the agent has told of, apart from events. */
    uint64_t lost_event_count;
    uint64_t first_private_bytes, peak_private_bytes, static_bytes;
    unsigned notice_counts[2]; /* By whether they tell of unseen calls. */
    bool has_gaps;
    bool misses_calls;    /* A notice has said so, and not of a hook. */
    bool doubts_frees[2]; /* Of the heap, and of custom allocators. */

    bool said_goodbye; /* And nothing has happened since, as it does after an exec that fails. */
    Heapwire__Goodbye goodbye;
    Heapwire__ExitStatus exit_status;

    bool is_cut, title_was_killed; /* In place of the goodbye, a recording has said that it has no more. */
    char cut_detail[256];
};

void reports_note_time(struct reports *r, uint64_t time_ns);
void reports_note_goodbye(struct reports *r, const Heapwire__Goodbye *goodbye);
int reports_add_gap(struct reports *r, const Heapwire__Gap *gap, struct store *s, struct heapwire_error *err);
int reports_add_sample(struct reports *r, const Heapwire__MemorySample *sample, struct store *s,
                       struct heapwire_error *err);
int reports_add_notice(struct reports *r, ProtobufCBinaryData text, bool calls_unseen, struct store *s,
                       struct heapwire_error *err);

/* Notes that the calls which a notice says are unseen may be frees, of custom allocators or else of the heap. */
int reports_doubt_frees(struct reports *r, bool of_custom, struct store *s, struct heapwire_error *err);

/* Replaces the cause of an end without a goodbye, if a recording has told a better one. */
void reports_explain_end(const struct reports *r, enum end_cause *cause, const char **detail);

#endif
