/* answer.h: builds an answer's pages and sends each when it is full.  */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_ANSWER_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_ANSWER_H

#include "server/query/engine/selection.h"

struct answer {
    struct query *q;
    Heapwire__Status status; /* A query may set bucket_ns, total_count, truncated and unfreed_uncertain. */
    struct arena arena;      /* Emptied with each page. */
    Heapwire__Response page; /* The next to be sent. */
    const ProtobufCFieldDescriptor *last_list;
    size_t page_bytes;
    uint32_t *frame_numbers; /* By place: its index in the answer plus 1. */
    uint32_t frame_count;
    ARRAY(uint32_t) stack;
    uint64_t *moments; /* For the last page. */
    size_t moment_count;
};

struct answer answer_begin(struct query *q); /* Release it with answer_free(). */

/* Adds a message with default values to a list of the Response, such as `nodes`, and points `message` at it. It and
 * whatever it borrows must be complete before the next call here, which may send the page. extra_bytes is about the
 * size of its strings and lists. */
#define answer_add(a, list, message, extra_bytes)                                                                      \
    ((void)sizeof((message) == *(a)->page.list),                                                                       \
     answer_add_message((a), offsetof(Heapwire__Response, list), (extra_bytes), &(message)))
int answer_add_message(struct answer *a, size_t list_offset, size_t extra_bytes, void *message_pointer);

/* Notes in the status that a list has `count` rows, and returns how many of them to send. A limit of 0 is none. */
static inline size_t answer_limit(struct answer *a, size_t count, uint64_t limit)
{
    a->status.total_count = count;
    a->status.truncated = limit && limit < count;
    return a->status.truncated ? (size_t)limit : count;
}

/* The index in the answer of one of the view's frames, which is sent if it has not been. */
int answer_stack_frame(struct answer *a, uint32_t frame, uint32_t *index);

/* Sends the frames of a stack. After adding the message that has the stack, call answer_take_stack(). */
int answer_prepare_stack(struct answer *a, uint32_t node);
int answer_take_stack(struct answer *a, uint32_t **stack, size_t *count);

/* The path of a tag, for the message that was added last. */
int answer_take_tag(struct answer *a, uint32_t tag, char **path);

/* With their errors, if the allocator is sampled. */
int answer_make_totals(struct answer *a, uint32_t allocator, const struct totals *t, bool of_frees,
                       Heapwire__Totals **out);

/* The name that answers give an allocator. */
static inline char *answer_allocator_name(struct allocator *a)
{
    return *a->name ? a->name : a->text;
}

/* Whether it has made any allocation. A heap of which nothing was sampled may have, and its error says how much. */
static inline bool answer_lists_allocator(const struct view *v, uint32_t id)
{
    return v->allocators.items[id].totals.count || (id == ALLOCATOR_HEAP && v->session.sample_bytes);
}

/* Adds the totals of each selected allocator that has any. */
int answer_allocator_totals(struct answer *a, const struct totals *by_site);

int answer_finish(struct answer *a); /* Sends the last page. */
void answer_free(struct answer *a);

#endif
