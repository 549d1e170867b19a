/* unseen.h: weighs the evidence that a title makes calls which the hooks do not see. It serves coverage.c. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_UNSEEN_H
#define HEAPWIRE_SERVER_QUERY_VIEW_UNSEEN_H

#include "server/query/view/view.h"

/* A heap free matched nothing, or an allocation was made over a live heap block. */
bool unseen_has_mismatches(const struct view *v);
int unseen_warn_of_mismatches(struct view *v, struct heapwire_error *err);

/* Warns of the same in one custom allocator whose functions are hooked. */
int unseen_warn_of_hooked(struct view *v, const struct hooked_mismatches *h, struct heapwire_error *err);

/* The process's private memory grew far beyond what its heap and pools can explain. The view has its allocators. */
bool unseen_has_too_little_heap(const struct view *v);

/* Warns if that is so and the title has an allocator of its own, as far as can be told. */
int unseen_look_for_allocator(struct view *v, bool *found, struct heapwire_error *err);

/* The most that an allocator's peak may have been. A sample can miss all of a small heap. */
uint64_t unseen_highest_peak(const struct view *v, const struct allocator *a);

#endif
