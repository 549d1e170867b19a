#include "tools/viewer/server/comparison.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "proto/wire/message.h"
#include "proto/wire/unfolding.h"
#include "proto/wire/wire.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/compare/chance.h"
#include "tools/analysis/compare/merged_tree.h"
#include "tools/viewer/server/pairing.h"

#define SORT(name) HEAPWIRE__TREE_QUERY__SORT__SORT_##name

struct comparer {
    const struct upstream *upstream;
    uv_mutex_t turn;
    uint8_t *subject; /* The packed question, less its unfolding, that the result answers. NULL if there is none. */
    size_t subject_bytes;
    struct comparison result;
    struct merged_tree tree;
};

/* An answer in the making. It borrows from the comparer's result. */
struct reply {
    const struct comparer *c;
    struct heapwire_error *err;
    struct arena arena;
    struct unfolding unfolding;
    struct map stack_frame_numbers; /* By the result's index: the answer's plus 1. */
    ARRAY(Heapwire__TreeNode *) nodes;
    ARRAY(Heapwire__Totals *) before, doubts;
    ARRAY(Heapwire__Frame *) stack_frames;
    ARRAY(struct level {
        uint32_t number;
        struct unfolded unfolded;
    })
    levels; /* The nodes above the current one. */
};

static void forget(struct comparer *c)
{
    compare_release(&c->result);
    free(c->tree.items);
    free(c->subject);
    c->result = (struct comparison){0};
    c->tree = (struct merged_tree){0};
    c->subject = NULL;
}

static int ask(void *client, Heapwire__Request *request, Heapwire__Response **out, struct heapwire_error *err)
{
    return client_ask(client, request, NULL, NULL, out, err);
}

static enum compare_value value_of(Heapwire__TreeQuery__Sort sort)
{
    switch (sort) {
    case SORT(UNFREED_COUNT): return COMPARE_UNFREED_COUNT;
    case SORT(ALLOCATED_BYTES): return COMPARE_ALLOCATED_BYTES;
    case SORT(ALLOCATION_COUNT): return COMPARE_ALLOCATION_COUNT;
    default: return COMPARE_UNFREED_BYTES;
    }
}

struct sides {
    struct client *client;
    struct source before, after;
};

/* Release the sides with close_sides(), also after a failure. */
static int open_sides(struct sides *s, const struct upstream *upstream, uv_os_sock_t *browser_socket,
                      const Heapwire__ComparisonQuestion *q, struct heapwire_error *err)
{
    *s = (struct sides){0};
    TRY(upstream_connect(upstream, browser_socket, &s->client, err));
    TRY(source_open(&s->before, ask, s->client, q->before->session, err));
    return source_open(&s->after, ask, s->client, q->after->session, err);
}

static void close_sides(struct sides *s)
{
    source_close(&s->after);
    source_close(&s->before);
    client_close(s->client);
}

static int compare(struct comparer *c, uv_os_sock_t browser_socket, const Heapwire__ComparisonQuestion *q,
                   struct heapwire_error *err)
{
    const Heapwire__TreeQuery *shape = q->after->tree;
    struct sides s;
    struct compare_request request = {.sides = {{&s.before, q->before->selection}, {&s.after, q->after->selection}},
                                      .sort = value_of(shape->sort),
                                      .unfreed_only = shape->unfreed_only};
    int rc = open_sides(&s, c->upstream, &browser_socket, q, err);
    if (rc == 0) rc = compare_run(&request, &c->result, err);
    if (rc == 0)
        rc = merged_tree_build(&c->result, (struct merged_tree_options){.invert = shape->invert}, &c->tree, err);
    close_sides(&s);
    return rc;
}

static bool can_change(const struct comparison *result)
{
    return result->status[COMPARE_BEFORE]->live || result->status[COMPARE_AFTER]->live;
}

static int bring_up_to_date(struct comparer *c, uv_os_sock_t browser_socket, const Heapwire__ComparisonQuestion *q,
                            struct heapwire_error *err)
{
    if (q->after->query_case != HEAPWIRE__REQUEST__QUERY_TREE)
        return error_set(err, HEAPWIRE_EINVALID, "only trees can be compared");
    Heapwire__ComparisonQuestion whole = *q;
    whole.unfolding = NULL;
    uint8_t *subject;
    size_t subject_bytes;
    TRY(message_pack(&whole.base, WIRE_MAX_MESSAGE_BYTES, &subject, &subject_bytes, err));
    if (c->subject && c->subject_bytes == subject_bytes && memcmp(c->subject, subject, subject_bytes) == 0 &&
        !can_change(&c->result)) {
        free(subject);
        return 0;
    }
    forget(c);
    c->subject = subject;
    c->subject_bytes = subject_bytes;
    int rc = compare(c, browser_socket, q, err);
    if (rc < 0) forget(c);
    return rc;
}

static int make_totals(struct reply *r, const struct compare_totals *totals, enum compare_side side,
                       Heapwire__Totals **out)
{
    TRY(arena_new(&r->arena, *out, 1, r->err));
    **out = chance_totals(totals, side);
    return 0;
}

static int add_doubts(struct reply *r, const struct merged_node *merged)
{
    Heapwire__Totals *errors;
    TRY(arena_new(&r->arena, errors, 1, r->err));
    heapwire__totals__init(errors);
    uint64_t *const fields[COMPARE_VALUES][2] = {
        [COMPARE_UNFREED_BYTES] = {&errors->unfreed_bytes, &errors->unfreed_bytes_error},
        [COMPARE_ALLOCATED_BYTES] = {&errors->allocated_bytes, &errors->allocated_bytes_error},
        [COMPARE_ALLOCATION_COUNT] = {&errors->allocation_count, &errors->allocation_count_error},
        [COMPARE_UNFREED_COUNT] = {&errors->unfreed_count, &errors->unfreed_count_error}};
    for (int value = 0; value < COMPARE_VALUES; value++) {
        *fields[value][0] = !(merged->changed_values >> value & 1) && compare_is_sampled(&merged->totals);
        *fields[value][1] = chance_change_error(&merged->totals, value);
    }
    return array_push(&r->doubts, r->err, errors);
}

/* Says what the node reads as. */
static int name_node(struct reply *r, const struct merged_node *merged, Heapwire__TreeNode *node, uint64_t *identity)
{
    const struct comparison *result = &r->c->result;
    if (!merged->depth) {
        node->kind = HEAPWIRE__TREE_NODE__KIND__KIND_ALLOCATOR;
        node->allocator = (char *)result->allocators.items[merged->allocator].allocator;
        node->name = (char *)result->allocators.items[merged->allocator].name;
        *identity = unfolding_text_identity(node->allocator);
        return 0;
    }
    const Heapwire__Frame *stack_frame = stack_frames_get(&result->stack_frames, merged->stack_frame);
    if (!map_get(&r->stack_frame_numbers, merged->stack_frame)) {
        TRY(array_push(&r->stack_frames, r->err, (Heapwire__Frame *)stack_frame));
        TRY(map_put(&r->stack_frame_numbers, merged->stack_frame, r->stack_frames.count, r->err));
    }
    node->frame = (uint32_t)map_get(&r->stack_frame_numbers, merged->stack_frame) - 1;
    *identity = unfolding_frame_identity(stack_frame->name, stack_frame->module, 0);
    return 0;
}

/* Sets *next to the node that follows it in the answer. */
static int add_node(struct reply *r, uint32_t index, uint32_t *next)
{
    const struct merged_tree *tree = &r->c->tree;
    const struct merged_node *merged = &tree->items[index];
    Heapwire__TreeNode *node;
    Heapwire__Totals *before;
    TRY(arena_new(&r->arena, node, 1, r->err));
    heapwire__tree_node__init(node);
    TRY(make_totals(r, &merged->totals, COMPARE_AFTER, &node->totals));
    TRY(make_totals(r, &merged->totals, COMPARE_BEFORE, &before));
    if (r->c->result.has_noise) TRY(add_doubts(r, merged));

    const struct level *above = merged->depth ? &r->levels.items[merged->depth - 1] : NULL;
    struct unfolding_node seen = {.is_first = index == (above ? merged->parent + 1 : 0)};
    seen.is_only = seen.is_first && merged->end == (above ? tree->items[merged->parent].end : tree->count);
    struct level own = {.number = (uint32_t)r->nodes.count};
    TRY(name_node(r, merged, node, &seen.identity));
    TRY(unfolding_visit(&r->unfolding, above ? &above->unfolded : NULL, seen, &own.unfolded, r->err));
    node->parent = above ? above->number : 0;
    node->key = own.unfolded.key;
    *next = own.unfolded.is_open ? index + 1 : merged->end;
    node->truncated = *next > index + 1;

    r->levels.count = merged->depth;
    TRY(array_push(&r->levels, r->err, own));
    TRY(array_push(&r->before, r->err, before));
    return array_push(&r->nodes, r->err, node);
}

/* After a failure, it packs only the error. */
static uint8_t *pack(int rc, struct heapwire_error *err, Heapwire__ComparisonAnswer answer, size_t *size_bytes)
{
    err->code = rc;
    Heapwire__Error error = message_make_error(err);
    Heapwire__Response failure = HEAPWIRE__RESPONSE__INIT;
    failure.error = &error;
    if (rc < 0) {
        heapwire__comparison_answer__init(&answer);
        answer.after = &failure;
    }
    uint8_t *bytes = NULL;
    message_pack(&answer.base, UINT32_MAX, &bytes, size_bytes, &(struct heapwire_error){0});
    return memory_check(bytes);
}

static uint8_t *answer_pairs(const struct comparer *c, uv_os_sock_t browser_socket,
                             const Heapwire__ComparisonQuestion *q, size_t *answer_bytes)
{
    struct heapwire_error err = {0};
    struct arena arena = {0};
    struct sides s;
    Heapwire__ComparisonAnswer answer = HEAPWIRE__COMPARISON_ANSWER__INIT;
    int rc = open_sides(&s, c->upstream, &browser_socket, q, &err);
    if (rc == 0) rc = pairing_answer(&s.before, &s.after, &arena, &answer, &err);
    close_sides(&s);
    uint8_t *bytes = pack(rc, &err, answer, answer_bytes);
    arena_free(&arena);
    return bytes;
}

static uint8_t *answer_tree(struct comparer *c, uv_os_sock_t browser_socket, const Heapwire__ComparisonQuestion *q,
                            size_t *answer_bytes)
{
    struct heapwire_error err = {0};
    struct reply r = {.c = c, .err = &err};
    uv_mutex_lock(&c->turn);
    int rc = bring_up_to_date(c, browser_socket, q, &err);
    if (rc == 0) rc = unfolding_init(&r.unfolding, q->unfolding, &err);
    for (uint32_t index = 0; rc == 0 && index < c->tree.count;) rc = add_node(&r, index, &index);

    Heapwire__Response after = HEAPWIRE__RESPONSE__INIT;
    Heapwire__ComparisonAnswer answer = HEAPWIRE__COMPARISON_ANSWER__INIT;
    after.nodes = r.nodes.items;
    after.frames = r.stack_frames.items;
    after.n_frames = r.stack_frames.count;
    answer.after = &after;
    answer.before = r.before.items;
    answer.n_before = after.n_nodes = r.nodes.count;
    answer.doubts = r.doubts.items;
    answer.n_doubts = r.doubts.count;
    answer.warnings = c->result.warnings.items;
    answer.n_warnings = c->result.warnings.count;
    uint8_t *bytes = pack(rc, &err, answer, answer_bytes);
    uv_mutex_unlock(&c->turn);

    unfolding_free(&r.unfolding);
    map_free(&r.stack_frame_numbers);
    arena_free(&r.arena);
    free(r.nodes.items);
    free(r.before.items);
    free(r.doubts.items);
    free(r.stack_frames.items);
    free(r.levels.items);
    return bytes;
}

static int check(const struct comparer *c, const Heapwire__ComparisonQuestion *q, struct heapwire_error *err)
{
    if (!q) return error_set(err, HEAPWIRE_EPROTO, "the question is malformed");
    TRY(upstream_check(c->upstream, q->before, err));
    return upstream_check(c->upstream, q->after, err);
}

uint8_t *comparer_answer(struct comparer *c, uv_os_sock_t browser_socket, const uint8_t *question,
                         size_t question_bytes, size_t *answer_bytes)
{
    struct heapwire_error err = {0};
    Heapwire__ComparisonQuestion *q = heapwire__comparison_question__unpack(NULL, question_bytes, question);
    int rc = check(c, q, &err);
    uint8_t *bytes = rc < 0 || !q
                         ? pack(rc, &err, (Heapwire__ComparisonAnswer)HEAPWIRE__COMPARISON_ANSWER__INIT, answer_bytes)
                     : q->pairs_only ? answer_pairs(c, browser_socket, q, answer_bytes)
                                     : answer_tree(c, browser_socket, q, answer_bytes);
    heapwire__comparison_question__free_unpacked(q, NULL);
    return bytes;
}

struct comparer *comparer_open(const struct upstream *upstream)
{
    struct comparer *c = memory_zeroed(1, sizeof *c);
    c->upstream = upstream;
    memory_check(uv_mutex_init(&c->turn) == 0 ? c : NULL);
    return c;
}

void comparer_close(struct comparer *c)
{
    forget(c);
    uv_mutex_destroy(&c->turn);
    free(c);
}
