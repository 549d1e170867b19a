/* answer.h: builds an answer's pages and sends each when it is full. A zeroed one with q set is ready. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_ANSWER_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_ANSWER_H

#include "server/query/engine/context.h"

enum answer_list {
    ANSWER_FRAMES,
    ANSWER_SESSIONS,
    ANSWER_ALLOCATORS,
    ANSWER_STACKS,
    ANSWER_NODES,
    ANSWER_ALLOCATIONS,
    ANSWER_FREES,
    ANSWER_COUNTERS,
    ANSWER_GROWTH,
    ANSWER_FRAME_TOTALS,
    ANSWER_TAGS,
    ANSWER_FAILED_ALLOCATIONS,
    ANSWER_PROCESS_COUNTERS,
    ANSWER_SQL_ROWS,
    ANSWER_SQL_COLUMNS, /* Strings, which are pushed directly. */
    ANSWER_LISTS
};

struct answer {
    struct query *q;
    Heapwire__Status status; /* A query may set bucket_ns, total_count, truncated and unfreed_uncertain. */
    struct arena arena;      /* Emptied with each page. */
    ARRAY(void *) lists[ANSWER_LISTS];
    size_t page_bytes;
    uint32_t *frame_numbers; /* By place: its index in the answer plus 1. */
    uint32_t frame_count;
    ARRAY(uint32_t) stack;
    uint64_t *moments; /* For the last page. */
    size_t moment_count;
};

/* Adds a message with default values to a list, and points `message` at it. It and whatever it borrows must be complete
 * before the next call here, which may send the page. extra_bytes is about the size of its strings and lists. */
#define answer_add(a, list, message, extra_bytes) answer_add_message((a), (list), (extra_bytes), &(message))
int answer_add_message(struct answer *a, enum answer_list list, size_t extra_bytes, void *message_pointer);

/* The index in the answer of one of the view's frames, which is sent if it has not been. */
int answer_frame(struct answer *a, uint32_t frame, uint32_t *index);

/* Sends the frames of a stack. After adding the message that has the stack, call answer_take_stack(). */
int answer_prepare_stack(struct answer *a, uint32_t node);
int answer_take_stack(struct answer *a, uint32_t **stack, size_t *count);

/* The path of a tag, for the message that was added last. */
int answer_take_tag(struct answer *a, uint32_t tag, char **path);

int answer_make_totals(struct answer *a, const struct totals *t, bool of_frees, Heapwire__Totals **out);

/* The name that answers give an allocator. */
static inline char *answer_allocator_name(struct allocator *a)
{
    return *a->name ? a->name : a->text;
}

int answer_finish(struct answer *a); /* Sends the last page. */
void answer_free(struct answer *a);

/* The queries, each in a file of its own. The selection has been resolved, except for `info`. */
int answer_info(struct answer *a);
int answer_copy(struct answer *a); /* Of a file that has no log. Its selection is not resolved either. */
int answer_tree(struct answer *a, const Heapwire__TreeQuery *options);
int answer_unfreed(struct answer *a, const Heapwire__UnfreedQuery *options);
int answer_allocations(struct answer *a, const Heapwire__AllocationsQuery *options);
int answer_show(struct answer *a, const Heapwire__ShowQuery *options);
int answer_counters(struct answer *a, const Heapwire__CountersQuery *options);
int answer_growth(struct answer *a, const Heapwire__GrowthQuery *options);
int answer_frames(struct answer *a, const Heapwire__FramesQuery *options);
int answer_tags(struct answer *a, const Heapwire__TagsQuery *options);

/* Parts of those. */
int answer_allocator_totals(struct answer *a, const struct totals *by_site);
int answer_failures(struct answer *a, bool selected_only);
int answer_process_counters(struct answer *a, size_t bucket_count); /* Once status.bucket_ns is set. */

#endif
