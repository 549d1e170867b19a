#include "tools/analysis/compare/compare.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/intern.h"
#include "proto/base/numbers.h"
#include "tools/analysis/base/sort.h"
#include "tools/analysis/compare/allocators.h"
#include "tools/analysis/compare/chance.h"
#include "tools/analysis/compare/functions.h"
#include "tools/analysis/compare/missing_names.h"
#include "tools/analysis/compare/warnings.h"
#include "tools/analysis/session/query.h"

enum { ANSWER_STACKS, ANSWER_PEAKS };

struct merger {
    const struct compare_request *request;
    struct comparison *c;
    struct heapwire_error *err;
    struct allocator_pairs pairs;
    struct intern keys; /* Of the merged stacks: a number is the index plus 1. */
    ARRAY(uint32_t) key;
    uint32_t *numbers[COMPARE_SIDES]; /* Per stack of the answer: that of its merged stack, or 0 if it is set aside. */
    struct map prints[COMPARE_SIDES]; /* The set of fingerprint() of those stacks. */
};

int64_t compare_difference(uint64_t before, uint64_t after)
{
    return after >= before ? (int64_t)min_u64(after - before, INT64_MAX) : -(int64_t)min_u64(before - after, INT64_MAX);
}

int64_t compare_change(const struct compare_totals *t, enum compare_value value)
{
    return compare_difference(t->of[COMPARE_BEFORE][value], t->of[COMPARE_AFTER][value]);
}

void compare_add(struct compare_totals *sum, const struct compare_totals *more)
{
    for (int side = 0; side < COMPARE_SIDES; side++)
        for (int value = 0; value < COMPARE_VALUES; value++) sum->of[side][value] += more->of[side][value];
    for (int side = 0; side < COMPARE_SIDES; side++) {
        if (!more->interval_bytes[side]) continue;
        sum->interval_bytes[side] = more->interval_bytes[side];
        for (int value = 0; value < COMPARE_VALUES; value++) sum->variance[side][value] += more->variance[side][value];
    }
}

bool compare_is_comparable(const struct compare_allocator *a)
{
    return !a->not_captured[COMPARE_BEFORE] && !a->not_captured[COMPARE_AFTER];
}

static int order_by(const struct compare_totals *a, const struct compare_totals *b, enum compare_value value)
{
    int64_t x = compare_change(a, value), y = compare_change(b, value);
    int order = compare_u64((uint64_t)llabs(y), (uint64_t)llabs(x));
    return order ? order : (y > x) - (y < x);
}

int compare_order(const struct compare_totals *a, const struct compare_totals *b, enum compare_value first)
{
    int order = order_by(a, b, first);
    for (int value = 0; value < COMPARE_VALUES && !order; value++) order = order_by(a, b, value);
    return order;
}

/* The other side's zeros are as uncertain as that side of the allocator is. */
static struct compare_totals totals_on(const struct compare_allocator *a, enum compare_side side,
                                       const Heapwire__Totals *given)
{
    struct compare_totals t = {0};
    memcpy(t.interval_bytes, a->totals.interval_bytes, sizeof t.interval_bytes);
    chance_set_totals(&t, side, query_totals(given));
    return t;
}

static int ask_with(struct merger *m, enum compare_side side, const Heapwire__Selection *selection)
{
    const struct source *source = m->request->sides[side].source;
    Heapwire__Response **answers = m->c->answers[side];
    Heapwire__UnfreedQuery query = HEAPWIRE__UNFREED_QUERY__INIT;
    query.all_stacks = !m->request->unfreed_only;
    query.limit = m->request->totals_only; /* 0 would mean all. */
    TRY(source_ask(source, selection, &query.base, &answers[ANSWER_STACKS], m->err));
    m->c->status[side] = answers[ANSWER_STACKS]->status;
    m->c->complete &= m->c->status[side]->complete;
    return m->request->peaks ? source_ask_peaks(source, selection, &answers[ANSWER_PEAKS], m->err) : 0;
}

static int ask(struct merger *m, enum compare_side side)
{
    const struct compare_request *r = m->request;
    const struct source *other = r->sides[!side].source;
    const Heapwire__Selection *selection = r->sides[side].selection;
    int rc = ask_with(m, side, selection);
    if (rc != HEAPWIRE_ENOTFOUND || m->c->status[side] || !other || !selection) return rc;
    if (side == COMPARE_AFTER && r->after_needs_names) return rc;
    struct narrowed narrowed;
    rc = missing_names_remove(r->sides[side].source, other, selection, &narrowed, m->err);
    if (rc == 0) rc = ask_with(m, side, &narrowed.selection);
    if (rc == 0 && narrowed.lacking) warnings_add_missing_names(r, m->c, side, narrowed.lacking);
    missing_names_release(&narrowed);
    return rc;
}

static void add_allocator_figures(struct merger *m, enum compare_side side)
{
    const Heapwire__Response *answer = m->c->answers[side][ANSWER_STACKS], *peaks = m->c->answers[side][ANSWER_PEAKS];
    uint32_t kinds = m->request->sides[side].source->session->kinds;
    for (size_t i = 0; i < m->c->allocators.count; i++) {
        struct compare_allocator *a = &m->c->allocators.items[i];
        a->not_captured[side] = !(kinds & allocators_capture_kind(a->allocator));
        if (allocators_capture_kind(a->allocator) == HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP)
            a->totals.interval_bytes[side] = (uint32_t)answer->status->sample_bytes;
        m->c->has_noise |= a->totals.interval_bytes[side] && m->request->sides[COMPARE_BEFORE].source;
    }
    for (size_t i = 0; i < answer->n_allocators; i++) {
        struct compare_allocator *a = allocators_find(&m->pairs, side, answer->allocators[i]->allocator, false);
        if (!a) continue;
        struct compare_totals totals = totals_on(a, side, answer->allocators[i]->totals);
        compare_add(&a->totals, &totals);
    }
    for (size_t i = 0; peaks && i < peaks->n_counters; i++) {
        struct compare_allocator *a = allocators_find(&m->pairs, side, peaks->counters[i]->allocator, false);
        if (!a) continue;
        a->peak_bytes[side] = peaks->counters[i]->peak_bytes;
        a->peak_ns[side] = peaks->counters[i]->peak_ns;
        a->peak_error[side] = peaks->counters[i]->peak_bytes_error;
    }
}

/* Both sides' frames go into one list, so the answer's indexes are moved to that. */
static int add_stack_frames(struct merger *m, enum compare_side side)
{
    struct comparison *c = m->c;
    const Heapwire__Response *answer = c->answers[side][ANSWER_STACKS];
    size_t first = c->stack_frames.count;
    stack_frames_add(&c->stack_frames, answer);
    for (size_t i = 0; i < answer->n_stacks; i++) {
        for (size_t j = 0; j < answer->stacks[i]->n_stack; j++) {
            uint32_t *index = &answer->stacks[i]->stack[j];
            if (*index >= answer->n_frames)
                return error_set(m->err, HEAPWIRE_EPROTO, "the collector sent a stack with an undefined frame");
            *index += (uint32_t)first;
        }
    }
    return 0;
}

bool compare_repeats(const struct comparison *c, struct stack stack, size_t at)
{
    return at && c->functions[stack.indexes[at]] == c->functions[stack.indexes[at - 1]];
}

static int find_merged(struct merger *m, uint32_t allocator, struct stack stack, uint32_t *number)
{
    struct comparison *c = m->c;
    bool unmatched = false;
    TRY(array_reserve(&m->key, stack.count + 1, m->err));
    m->key.count = 0;
    m->key.items[m->key.count++] = allocator;
    for (size_t i = 0; i < stack.count; i++) {
        if (!compare_repeats(c, stack, i)) m->key.items[m->key.count++] = c->functions[stack.indexes[i]];
        unmatched |= c->functions[stack.indexes[i]] == FUNCTION_UNMATCHED;
    }
    TRY(intern_add(&m->keys, m->key.items, m->key.count * sizeof *m->key.items, number, m->err));
    if (*number <= c->stacks.count) return 0;
    return array_push(&c->stacks, m->err, (struct compare_stack){.allocator = allocator, .unmatched = unmatched});
}

/* The same for two stacks of the same functions and totals, which are most likely one stack whose lines moved. */
static uint64_t fingerprint(uint32_t number, const Heapwire__StackTotals *s)
{
    const Heapwire__Totals *t = query_totals(s->totals);
    return mix_u64(mix_u64(mix_u64(mix_u64(number) + t->allocation_count) + t->allocated_bytes) + t->unfreed_bytes);
}

static void set_aside(struct compare_allocator *a, enum compare_side side, const struct compare_totals *totals)
{
    for (int value = 0; value < COMPARE_VALUES; value++) {
        a->totals.of[side][value] -= min_u64(totals->of[side][value], a->totals.of[side][value]);
        float left = a->totals.variance[side][value] - totals->variance[side][value];
        a->totals.variance[side][value] = left > 0 && a->totals.of[side][value] ? left : 0;
    }
    compare_add(&a->set_aside, totals);
}

static int add_stacks(struct merger *m, enum compare_side side)
{
    struct comparison *c = m->c;
    const struct compare_request *r = m->request;
    const Heapwire__Response *answer = c->answers[side][ANSWER_STACKS];
    m->numbers[side] = memory_zeroed(answer->n_stacks, sizeof *m->numbers[side]);
    for (size_t i = 0; i < answer->n_stacks; i++) {
        const Heapwire__StackTotals *s = answer->stacks[i];
        struct compare_allocator *a = allocators_find(&m->pairs, side, s->allocator, true);
        if (!a) return error_set(m->err, HEAPWIRE_EPROTO, "the collector sent a stack of an unlisted allocator");
        struct stack stack = {s->stack, s->n_stack};
        struct compare_totals totals = totals_on(a, side, s->totals);
        if (r->set_aside && r->set_aside(r->context, side, &c->stack_frames, stack, query_totals(s->totals))) {
            set_aside(a, side, &totals);
            continue;
        }
        uint32_t *number = &m->numbers[side][i];
        TRY(find_merged(m, (uint32_t)(a - c->allocators.items), stack, number));
        compare_add(&c->stacks.items[*number - 1].totals, &totals);
        TRY(map_put(&m->prints[side], fingerprint(*number, s), 1, m->err));
    }
    return 0;
}

/* A function may allocate on several lines. The lines shown are those of the largest stack that has no equal on the
 * other side, from the newer session if possible. Each answer has its largest stacks first. */
static void choose_lines(struct merger *m)
{
    bool *chosen = memory_zeroed(m->c->stacks.count + 1, sizeof *chosen);
    for (int pass = 0; pass < 2 * COMPARE_SIDES; pass++) {
        enum compare_side side = pass % 2 ? COMPARE_BEFORE : COMPARE_AFTER;
        const Heapwire__Response *answer = m->c->answers[side][ANSWER_STACKS];
        for (size_t i = 0; answer && i < answer->n_stacks; i++) {
            const Heapwire__StackTotals *s = answer->stacks[i];
            uint32_t number = m->numbers[side][i];
            if (!number || chosen[number]) continue;
            if (pass < COMPARE_SIDES && map_get(&m->prints[!side], fingerprint(number, s))) continue;
            m->c->stacks.items[number - 1].stack = (struct stack){s->stack, s->n_stack};
            chosen[number] = true;
        }
    }
    free(chosen);
}

static int largest_change_first(const void *left, const void *right, void *comparison)
{
    const struct comparison *c = comparison;
    const struct compare_stack *a = left, *b = right;
    int order = b->differs - a->differs;
    if (!order) order = compare_order(&a->totals, &b->totals, c->sort);
    if (!order) order = compare_u64(a->allocator, b->allocator);
    for (size_t i = 0; !order && a->differs && i < min_u64(a->stack.count, b->stack.count); i++)
        order = compare_u64(a->stack.indexes[i], b->stack.indexes[i]);
    return order;
}

static void sort_stacks(struct comparison *c)
{
    size_t sampled_count = 0;
    for (size_t i = 0; c->has_noise && i < c->stacks.count; i++)
        sampled_count += compare_is_sampled(&c->stacks.items[i].totals);
    for (size_t i = 0; i < c->stacks.count; i++) {
        struct compare_stack *s = &c->stacks.items[i];
        s->differs = compare_is_comparable(&c->allocators.items[s->allocator]) &&
                     (c->has_noise ? chance_is_any_change(&s->totals, sampled_count)
                                   : memcmp(s->totals.of[COMPARE_BEFORE], s->totals.of[COMPARE_AFTER],
                                            sizeof *s->totals.of) != 0);
        c->differing_count += s->differs;
    }
    sort_items(c->stacks.items, c->stacks.count, sizeof *c->stacks.items, largest_change_first, c);
}

static int merge_stacks(struct merger *m, enum compare_side first)
{
    struct comparison *c = m->c;
    if (first == COMPARE_BEFORE) TRY(add_stack_frames(m, COMPARE_BEFORE));
    size_t before_count = c->stack_frames.count;
    TRY(add_stack_frames(m, COMPARE_AFTER));
    TRY(functions_number(m->request, c, before_count, m->err));
    for (int side = first; side < COMPARE_SIDES; side++) TRY(add_stacks(m, side));
    choose_lines(m);
    sort_stacks(c);
    return 0;
}

static int merge(struct merger *m)
{
    struct comparison *c = m->c;
    int first = m->request->sides[COMPARE_BEFORE].source ? COMPARE_BEFORE : COMPARE_AFTER;
    for (int side = first; side < COMPARE_SIDES; side++) {
        int rc = ask(m, side);
        const char *label = warnings_label(m->request, side);
        if (rc < 0) return error_set(m->err, rc, "%s%s%s", label, *label ? ": " : "", m->err->message);
    }
    TRY(allocators_pair(&m->pairs, c, c->answers[COMPARE_BEFORE][ANSWER_STACKS],
                        c->answers[COMPARE_AFTER][ANSWER_STACKS], m->err));
    for (int side = first; side < COMPARE_SIDES; side++) add_allocator_figures(m, side);
    if (!m->request->totals_only) TRY(merge_stacks(m, first));
    warnings_add(m->request, c);
    return 0;
}

int compare_run(const struct compare_request *request, struct comparison *out, struct heapwire_error *err)
{
    *out = (struct comparison){.sort = request->sort, .complete = true};
    struct merger m = {.request = request, .c = out, .err = err};
    int rc = merge(&m);
    for (int side = 0; side < COMPARE_SIDES; side++) {
        free(m.numbers[side]);
        map_free(&m.prints[side]);
    }
    free(m.key.items);
    intern_free(&m.keys);
    allocators_release(&m.pairs);
    return rc;
}

void compare_release(struct comparison *c)
{
    for (int side = 0; side < COMPARE_SIDES; side++) {
        source_release(c->answers[side][ANSWER_STACKS]);
        source_release(c->answers[side][ANSWER_PEAKS]);
    }
    sentences_release(&c->warnings);
    free(c->modules.items);
    free(c->functions);
    stack_frames_release(&c->stack_frames);
    free(c->stacks.items);
    free(c->allocators.items);
    *c = (struct comparison){0};
}
