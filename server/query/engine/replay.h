/* replay.h: for the queries that follow allocations and frees in their order. It reads the blocks that bear on some
 * allocators, and tells which records belong to a selected allocation. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_REPLAY_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_REPLAY_H

#include "server/query/engine/chosen.h"

struct replay {
    struct query *q;
    const bool *allocators; /* By id: those whose blocks are read. At first, the selected ones. */
    struct chosen *chosen;  /* NULL if only allocators are chosen. */
    bool kept_suffice;
};

/* Call replay_close() even after a failure. */
int replay_open(struct query *q, struct replay *out);

/* For a query about what is live in the window. A replay from the session's start then begins with the kept records,
 * where it would otherwise be refused. */
int replay_open_live(struct query *q, struct replay *out);

void replay_close(struct replay *r);

/* It must not read a block. It returns 0 to go on, REPLAY_STOP, or a failure. */
enum { REPLAY_STOP = 1 };
typedef int replay_fn(void *context, struct record_span records);

/* Visits the records at the positions [from, to), a block at a time, and returns 0 also if visit stopped it. It passes
 * over the blocks that touch none of r->allocators. wanted has BLOCK_WANT_ bits. A later call must not go back. */
int replay_records(struct replay *r, uint64_t from, uint64_t to, unsigned wanted, replay_fn *visit, void *context);

/* Whether a record that is being visited is a selected allocation, or a free of one. */
static inline bool replay_selects(const struct replay *r, const struct record *record)
{
    const struct selection *s = &r->q->selection;
    if (record->id < s->from.next_id || record->id >= s->to.next_id) return false;
    if (r->chosen) return chosen_has(r->chosen, record);
    return s->allocators[r->q->view->sites.items[record->site].allocator];
}

/* The allocator that an answer lists a site under: a Windows heap counts as `heap` if that is selected. */
static inline uint32_t replay_listed_allocator(const struct query *q, uint32_t site)
{
    uint32_t id = q->view->sites.items[site].allocator;
    return q->selection.allocators[ALLOCATOR_HEAP] ? allocators_whole(&q->view->allocators, id) : id;
}

/* By site: the first selected one with the same listed allocator and a stack that reads the same. */
int replay_merge_sites(struct query *q, uint32_t **out);

#endif
