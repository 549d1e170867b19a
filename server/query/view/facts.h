/* facts.h: what a session's plain tables say of it as a whole. A view reads this when it opens. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_FACTS_H
#define HEAPWIRE_SERVER_QUERY_VIEW_FACTS_H

#include <stdbool.h>

#include "heapwire.pb-c.h"
#include "proto/base/array.h"
#include "server/store/sampling.h"
#include "server/store/window.h"

struct view;

/* The row of the table `evidence`. All 0 where the file has none. */
struct evidence {
    uint64_t unmatched_heap_free_count, unmatched_heap_free_stack, superseded_heap_count, superseded_heap_stack;
    uint64_t older_heap_bytes, ambiguous_free_count, private_growth_bytes, static_bytes;
    uint64_t peak_resident_bytes, child_peak_resident_bytes, running_child_count, has_other_malloc;
};

/* A row of the table `hooked_allocators` in which a count is not 0. */
struct hooked_mismatches {
    uint64_t key, unmatched_free_count, unmatched_free_stack, superseded_count, superseded_stack;
};

/* What a Heapwire__Session has no field for, or only points to. */
struct facts {
    Heapwire__ExitStatus exit_status;
    ARRAY(Heapwire__Gap) gaps;
    struct evidence evidence;
    struct window window;
    struct sampling sampling;
    ARRAY(struct hooked_mismatches) hooked_mismatches;
    bool may_lack_heap_frees, may_lack_custom_frees; /* By a notice of unseen calls. */
    bool has_heap_reallocs, has_custom_reallocs;     /* LIST_REALLOCS has every one of theirs. */
    bool has_page_bytes;
    uint64_t page_bytes; /* The title's, or else the commonest. A power of two. */
    const char *end_detail;
    uint64_t record_count, block_count, resolved_code_count, custom_superseded_count;
    bool summarized, began_late;
    uint64_t opening_count; /* It changes when the title comes back to a session that has ended. 0 if it cannot. */
};

/* Fills v->session and v->facts. */
int facts_read(struct view *v, struct heapwire_error *err);

#endif
