/* The stacks whose allocations are freed before their thread allocates again, and those that reallocate.
 *
 * The allocations that are not selected still count as "again", but only those of the same allocator do. Otherwise a
 * pool would end the temporaries of the heap, and the figures would depend on what was captured. */
#include "proto/base/numbers.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/exactness.h"
#include "server/query/engine/replay.h"
#include "server/query/engine/unfreed.h"
#include "server/query/view/reallocs.h"

#define SORT(name) HEAPWIRE__TEMPORARIES_QUERY__SORT__SORT_##name

struct figures {
    uint64_t allocation_count, temporary_count, realloc_count, copied_bytes, longest_chain;
};

/* One thread's use of one allocator. */
struct user {
    uint64_t key;
    uint64_t candidate_id; /* Its latest allocation, while that is selected and live. Or 0. */
    uint32_t candidate_site;
    uint64_t freed_id, freed_chain; /* The reallocated block that it freed last, and how often that had been so. */
};

struct temporaries {
    struct replay replay;
    struct realloc_reader reallocs;
    uint32_t *merged_sites;
    struct figures *by_site;

    ARRAY(struct user) users;
    struct map users_by_key; /* The index plus 1, as in the next. */
    /* The candidates of all users but the current one, so that a thread which runs on touches no map. */
    struct map users_by_candidate;
    struct user *current;

    struct map chains; /* By id: how many reallocs a live block has been through since the range began. */
};

static int switch_user(struct temporaries *t, uint64_t key)
{
    struct heapwire_error *err = t->replay.q->err;
    if (t->current && t->current->candidate_id)
        TRY(map_put(&t->users_by_candidate, t->current->candidate_id, (size_t)(t->current - t->users.items) + 1, err));
    uint64_t number = map_get(&t->users_by_key, key);
    if (!number) {
        TRY(array_push(&t->users, err, (struct user){.key = key}));
        TRY(map_put(&t->users_by_key, key, number = t->users.count, err));
    }
    t->current = &t->users.items[number - 1];
    map_remove(&t->users_by_candidate, t->current->candidate_id);
    return 0;
}

/* Makes the record's thread and allocator the current user. */
static inline int enter_user(struct temporaries *t, const struct record *r)
{
    const struct view *v = t->replay.q->view;
    uint64_t key = (uint64_t)r->thread << 32 | allocators_whole(&v->allocators, v->sites.items[r->site].allocator);
    return t->current && t->current->key == key ? 0 : switch_user(t, key);
}

/* If the allocation is a candidate, it is none any more, and this gives its user. */
static inline const struct user *take_candidate(struct temporaries *t, uint64_t id)
{
    struct user *user = t->current;
    if (!user || user->candidate_id != id) {
        uint64_t number = t->users_by_candidate.count ? map_get(&t->users_by_candidate, id) : 0;
        if (!number) return NULL;
        map_remove(&t->users_by_candidate, id);
        user = &t->users.items[number - 1];
    }
    user->candidate_id = 0;
    return user;
}

static bool has_candidates(const struct temporaries *t)
{
    return t->users_by_candidate.count || (t->current && t->current->candidate_id);
}

static int add_realloc(struct temporaries *t, const struct record *r, bool is_selected)
{
    struct heapwire_error *err = t->replay.q->err;
    struct realloc_row row;
    bool found;
    TRY(realloc_reader_find(&t->reallocs, r->id, &found, &row, err));
    if (!found) return 0;
    uint64_t chain = 1 + (row.old_id == t->current->freed_id ? t->current->freed_chain : 0);
    if (is_selected) {
        struct figures *f = &t->by_site[t->merged_sites[r->site]];
        f->realloc_count++;
        f->copied_bytes += row.copied_bytes;
        f->longest_chain = max_u64(f->longest_chain, chain);
    }
    return map_put(&t->chains, r->id, chain, err);
}

static inline int add_allocation(struct temporaries *t, const struct record *r)
{
    TRY(enter_user(t, r));
    bool is_selected = replay_selects(&t->replay, r);
    t->current->candidate_id = is_selected ? r->id : 0;
    t->current->candidate_site = t->merged_sites[r->site];
    t->by_site[t->current->candidate_site].allocation_count += is_selected;
    return r->id < t->reallocs.next_id ? 0 : add_realloc(t, r, is_selected);
}

static inline int add_free(struct temporaries *t, const struct record *r)
{
    struct tally tally = tally_record(r->kind, weight_exact(r->size_bytes));
    if (!tally.live_count) return 0;
    const struct user *user = take_candidate(t, r->id);
    if (user) t->by_site[user->candidate_site].temporary_count += tally.free_count;

    uint64_t chain = t->chains.count ? map_get(&t->chains, r->id) : 0;
    if (!chain) return 0;
    map_remove(&t->chains, r->id);
    if (!tally.free_count) return 0;
    TRY(enter_user(t, r));
    t->current->freed_id = r->id;
    t->current->freed_chain = chain;
    return 0;
}

static int add_records(void *temporaries, struct record_span records)
{
    for (const struct record *r = records.next; r < records.end; r++)
        TRY(r->kind & RECORD_FREE ? add_free(temporaries, r) : add_allocation(temporaries, r));
    return 0;
}

static void drop_unfreed(void *temporaries, const struct live_part *part)
{
    take_candidate(temporaries, part->id);
}

static int settle_candidates(void *temporaries, struct record_span records)
{
    TRY(add_records(temporaries, records));
    return has_candidates(temporaries) ? 0 : REPLAY_STOP;
}

static int gather(struct temporaries *t)
{
    struct query *q = t->replay.q;
    const struct view *v = q->view;
    const struct selection *s = &q->selection;
    TRY(replay_merge_sites(q, &t->merged_sites));
    TRY(arena_new(&q->arena, t->by_site, v->sites.count, q->err));
    TRY(realloc_reader_open(&t->reallocs, q->view, q->err));
    bool *wholes;
    TRY(arena_new(&q->arena, wholes, v->allocators.count, q->err));
    for (uint32_t id = 0; id < v->allocators.count; id++)
        wholes[allocators_whole(&v->allocators, id)] |= s->allocators[id];
    t->replay.allocators = wholes;
    TRY(replay_records(&t->replay, s->from.position, s->to.position, BLOCK_WANT_REST, add_records, t));

    /* The last allocations of the range may be freed after it. Those that never are would make this read on to the end.
     */
    if (s->to.position == s->horizon.position || !has_candidates(t)) return 0;
    TRY(unfreed_visit(q, s->from.next_id, s->to.next_id, drop_unfreed, t));
    if (!has_candidates(t)) return 0;
    return replay_records(&t->replay, s->to.position, s->horizon.position, BLOCK_WANT_REST, settle_candidates, t);
}

/* An agent that ties only some kinds of realloc shows by a single one that it ties this allocator's. */
static bool knows_reallocs(const struct view *v, const struct figures *sums, uint32_t allocator)
{
    switch (v->allocators.items[allocator].kind) {
    case ALLOCATOR_HEAP:
    case ALLOCATOR_HEAP_HANDLE: return v->facts.has_heap_reallocs || sums[allocator].realloc_count;
    case ALLOCATOR_CUSTOM: return v->facts.has_custom_reallocs || sums[allocator].realloc_count;
    default: return true;
    }
}

static void describe(struct view *v, const struct figures *sums, uint32_t allocator, const struct figures *f,
                     Heapwire__Temporaries *out)
{
    out->allocator = v->allocators.items[allocator].text;
    out->name = answer_allocator_name(&v->allocators.items[allocator]);
    out->allocation_count = f->allocation_count;
    out->temporary_count = f->temporary_count;
    out->realloc_count = f->realloc_count;
    out->copied_bytes = f->copied_bytes;
    out->longest_chain = f->longest_chain;
    out->reallocs_unknown = !knows_reallocs(v, sums, allocator);
}

/* Points *out at their figures, by id. */
static int send_allocators(struct answer *a, const struct figures *by_site, struct figures **out)
{
    struct query *q = a->q;
    struct view *v = q->view;
    TRY(arena_new(&q->arena, *out, v->allocators.count, q->err));
    for (uint32_t site = 0; site < v->sites.count; site++) {
        struct figures *sum = *out + replay_listed_allocator(q, site);
        sum->allocation_count += by_site[site].allocation_count;
        sum->temporary_count += by_site[site].temporary_count;
        sum->realloc_count += by_site[site].realloc_count;
        sum->copied_bytes += by_site[site].copied_bytes;
        sum->longest_chain = max_u64(sum->longest_chain, by_site[site].longest_chain);
    }
    bool lacks_reallocs = false;
    for (size_t i = 0; i < v->allocators.count; i++) {
        uint32_t id = v->allocators.order[i];
        if (!(*out)[id].allocation_count) continue;
        Heapwire__Temporaries *row;
        TRY(answer_add(a, temporary_allocators, row, strlen(v->allocators.items[id].name)));
        describe(v, *out, id, *out + id, row);
        lacks_reallocs |= row->reallocs_unknown;
    }
    if (!lacks_reallocs) return 0;
    return view_warn(v, q->err, "the session does not tell a realloc from a free and an allocation, because %s",
                     v->facts.has_custom_reallocs ? "the title's sanitizer reports them alike"
                                                  : "an older heapwire recorded it");
}

struct ranked {
    uint64_t first, second;
    uint32_t site;
};

static struct ranked rank(const struct figures *f, Heapwire__TemporariesQuery__Sort sort, uint32_t site)
{
    switch (sort) {
    case SORT(REALLOC_COUNT): return (struct ranked){f->realloc_count, f->copied_bytes, site};
    case SORT(COPIED_BYTES): return (struct ranked){f->copied_bytes, f->realloc_count, site};
    case SORT(ALLOCATION_COUNT): return (struct ranked){f->allocation_count, f->temporary_count, site};
    default: return (struct ranked){f->temporary_count, f->realloc_count, site};
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    int order = compare_u64(b->first, a->first);
    if (!order) order = compare_u64(b->second, a->second);
    return order ? order : compare_u64(a->site, b->site);
}

/* Sends `copying_stacks` if is_copying, and otherwise `temporaries`. */
static int send_stacks(struct answer *a, const struct figures *by_site, const struct figures *sums,
                       const Heapwire__TemporariesQuery *options, bool is_copying)
{
    struct query *q = a->q;
    struct view *v = q->view;
    Heapwire__TemporariesQuery__Sort sort = is_copying ? SORT(COPIED_BYTES) : options->sort;
    struct ranked *order;
    TRY(arena_new(&q->arena, order, v->sites.count, q->err));
    size_t count = 0;
    for (uint32_t site = 0; site < v->sites.count; site++) {
        const struct figures *f = &by_site[site];
        uint64_t other_count = sort == SORT(ALLOCATION_COUNT) ? f->allocation_count : f->temporary_count;
        if (f->realloc_count || (other_count && !is_copying)) order[count++] = rank(f, sort, site);
    }
    qsort(order, count, sizeof *order, largest_first);
    uint64_t limit = is_copying ? options->copying_limit : options->limit;
    if (!is_copying) answer_limit(a, count, limit);
    for (size_t i = 0; i < count && (!limit || i < limit); i++) {
        uint32_t site = order[i].site, allocator = replay_listed_allocator(q, site);
        size_t name_bytes = strlen(v->allocators.items[allocator].name);
        Heapwire__Temporaries *out;
        TRY(answer_prepare_stack(a, v->sites.items[site].stack));
        TRY(is_copying ? answer_add(a, copying_stacks, out, name_bytes) : answer_add(a, temporaries, out, name_bytes));
        describe(v, sums, allocator, &by_site[site], out);
        TRY(answer_take_stack(a, &out->stack, &out->n_stack));
    }
    return 0;
}

int answer_temporaries(struct answer *a, const Heapwire__Request *request)
{
    TRY(query_need_exact_allocators(a->q, "which blocks were temporary or reallocated"));
    const Heapwire__TemporariesQuery *options = request->temporaries;
    struct temporaries t = {0};
    int rc = replay_open(a->q, &t.replay);
    if (rc == 0) rc = gather(&t);
    replay_close(&t.replay);
    realloc_reader_free(&t.reallocs);
    free(t.users.items);
    map_free(&t.users_by_key);
    map_free(&t.users_by_candidate);
    map_free(&t.chains);
    TRY(rc);

    struct figures *sums;
    TRY(send_allocators(a, t.by_site, &sums));
    TRY(send_stacks(a, t.by_site, sums, options, false));
    return options->copying_limit ? send_stacks(a, t.by_site, sums, options, true) : 0;
}
