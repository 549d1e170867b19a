/* The stack tree. It is never held whole: the stacks under a node are split by their next frame, and each part is sent
 * and split in turn. */
#include "proto/base/numbers.h"
#include "proto/wire/unfolding.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/totals.h"

#define SORT(name) HEAPWIRE__TREE_QUERY__SORT__SORT_##name

/* A site with its frames, in the tree's direction, after its tags if those are asked for. */
struct item {
    size_t path_start;
    uint32_t site, path_length;
    bool is_truncated; /* It has frames past the depth asked for. */
};

/* A node that is yet to be sent, with the items [first, end) under it. */
struct branch {
    struct totals totals;
    uint64_t weight, heaviest; /* Of the branch, and of its item whose line the node shows. */
    const struct stack_frame *frame;
    size_t first, end;
    uint32_t parent, depth;
    struct unfolded above;
    bool is_first, is_only;
};

struct tree {
    struct answer *a;
    const Heapwire__TreeQuery *options;
    const struct names *names;
    struct stack_frame *tags; /* By tag. They stand in paths as frames, numbered from past the last real one. */
    struct totals *by_site;
    struct item *items, *spare;
    struct frame_list paths, walked;
    ARRAY(struct branch) pending; /* A stack: the next to send is last. */
    uint32_t *branch_of;          /* By frame key, during a split: its index among the new branches plus 1. */
    uint32_t node_count;
    uint32_t allocator; /* Of the nodes that are being sent. */
    struct unfolding unfolding;
};

static uint64_t weigh(const struct tree *t, const struct totals *totals)
{
    Heapwire__TreeQuery__Sort sort = t->options->sort;
    if (t->options->frees)
        return sort == SORT(UNFREED_COUNT) || sort == SORT(ALLOCATION_COUNT) ? totals->count : totals->bytes;
    switch (sort) {
    case SORT(UNFREED_COUNT): return totals->unfreed_count;
    case SORT(ALLOCATED_BYTES): return totals->bytes;
    case SORT(ALLOCATION_COUNT): return totals->count;
    default: return totals->unfreed_bytes;
    }
}

static int last_name_first(const void *left, const void *right)
{
    const struct stack_frame *a = ((const struct branch *)left)->frame, *b = ((const struct branch *)right)->frame;
    char a_scratch[STACK_FRAME_NAME_BYTES], b_scratch[STACK_FRAME_NAME_BYTES];
    int order = strcmp(stack_frame_name(b, b_scratch), stack_frame_name(a, a_scratch));
    if (!order) order = compare_u64(b->line, a->line);
    return order ? order : compare_u64(b->place, a->place);
}

static int lightest_first(const void *left, const void *right)
{
    const struct branch *a = left, *b = right;
    int order = compare_u64(a->weight, b->weight);
    if (!order) order = compare_u64(a->totals.bytes, b->totals.bytes);
    if (!order) order = compare_u64(a->totals.count, b->totals.count);
    return order ? order : compare_u64(b->frame->place, a->frame->place);
}

static const struct stack_frame *frame_at(const struct tree *t, const struct item *item, uint32_t depth)
{
    if (depth >= item->path_length) return NULL;
    size_t index = t->paths.items[item->path_start + depth], frame_count = t->names->frames.count;
    return index < frame_count ? &t->names->frames.items[index] : &t->tags[index - frame_count];
}

static uint32_t *slot_of(const struct tree *t, const struct stack_frame *f)
{
    return &t->branch_of[t->options->lines ? f->place : f->function];
}

/* Makes the children of a node whose items are [first, end) and whose frames above number `depth`. */
static int split(struct tree *t, size_t first, size_t end, uint32_t depth, uint32_t parent,
                 const struct unfolded *above)
{
    size_t base = t->pending.count;
    for (size_t i = first; i < end; i++) {
        const struct stack_frame *f = frame_at(t, &t->items[i], depth);
        if (!f) continue;
        uint32_t *slot = slot_of(t, f);
        if (!*slot) {
            TRY(array_push(&t->pending, t->a->q->err,
                           (struct branch){.frame = f, .parent = parent, .depth = depth + 1, .above = *above}));
            *slot = (uint32_t)(t->pending.count - base);
        }
        struct branch *b = &t->pending.items[base + *slot - 1];
        const struct totals *totals = &t->by_site[t->items[i].site];
        totals_add(&b->totals, *totals);
        b->end++;
        uint64_t weight = weigh(t, totals);
        if (weight <= b->heaviest) continue;
        b->heaviest = weight;
        b->frame = f;
    }
    size_t count = t->pending.count - base, next = first;
    if (!count) return 0;
    struct branch *branches = t->pending.items + base;
    for (struct branch *b = branches; b < branches + count; b++) {
        size_t item_count = b->end;
        b->first = b->end = next;
        next += item_count;
        b->weight = weigh(t, &b->totals);
    }
    for (size_t i = first; i < end; i++) {
        const struct stack_frame *f = frame_at(t, &t->items[i], depth);
        if (f) t->spare[branches[*slot_of(t, f) - 1].end++] = t->items[i];
    }
    memcpy(t->items + first, t->spare + first, (next - first) * sizeof *t->items);
    for (struct branch *b = branches; b < branches + count; b++) *slot_of(t, b->frame) = 0;
    if (count > 1)
        qsort(branches, count, sizeof *branches, t->options->sort == SORT(NAME) ? last_name_first : lightest_first);
    branches[count - 1].is_first = true;
    branches->is_only = count == 1;
    return 0;
}

static int add_node(struct tree *t, Heapwire__TreeNode__Kind kind, uint32_t parent, const struct totals *totals,
                    Heapwire__TreeNode **out)
{
    TRY(answer_add(t->a, nodes, *out, 0));
    (*out)->kind = kind;
    (*out)->parent = parent;
    t->node_count++;
    return answer_make_totals(t->a, t->allocator, totals, t->options->frees, &(*out)->totals);
}

static uint64_t identity_of(const struct tree *t, const struct stack_frame *f)
{
    char scratch[STACK_FRAME_NAME_BYTES];
    return unfolding_frame_identity(stack_frame_name(f, scratch), f->module, t->options->lines ? f->line : 0);
}

/* Gives a node its key, and notes whether some of its items' frames will be left out. */
static int unfold(struct tree *t, Heapwire__TreeNode *node, const struct branch *b, const struct unfolded *above,
                  uint64_t identity, struct unfolded *out)
{
    struct unfolding_node seen = {identity, weigh(t, &b->totals), b->is_first, b->is_only};
    TRY(unfolding_visit(&t->unfolding, above, seen, out, t->a->q->err));
    node->key = out->key;
    for (size_t i = b->first; (t->options->depth || !out->is_open) && !node->truncated && i < b->end; i++)
        node->truncated = t->items[i].path_length > b->depth ? !out->is_open : t->items[i].is_truncated;
    t->a->status.truncated |= node->truncated;
    return 0;
}

static int send_branch(struct tree *t, const struct branch *b, Heapwire__TreeNode **node)
{
    size_t frame_count = t->names->frames.count;
    if (b->frame->place >= frame_count) {
        TRY(add_node(t, HEAPWIRE__TREE_NODE__KIND__KIND_TAG, b->parent, &b->totals, node));
        (*node)->name = (char *)b->frame->name;
        t->a->page_bytes += strlen(b->frame->name);
        return answer_take_tag(t->a, (uint32_t)(b->frame->place - frame_count), &(*node)->tag);
    }
    uint32_t frame;
    TRY(answer_stack_frame(t->a, (uint32_t)(b->frame - t->names->frames.items), &frame));
    TRY(add_node(t, HEAPWIRE__TREE_NODE__KIND__KIND_FRAME, b->parent, &b->totals, node));
    (*node)->frame = frame;
    return 0;
}

static int send_frames(struct tree *t, size_t first, size_t end, uint32_t parent, const struct unfolded *above)
{
    TRY(split(t, first, end, 0, parent, above));
    while (t->pending.count) {
        struct branch b = t->pending.items[--t->pending.count];
        Heapwire__TreeNode *node;
        TRY(send_branch(t, &b, &node));
        struct unfolded unfolded;
        uint64_t identity = t->options->unfolding ? identity_of(t, b.frame) : 0;
        TRY(unfold(t, node, &b, &b.above, identity, &unfolded));
        if (unfolded.is_open) TRY(split(t, b.first, b.end, b.depth, t->node_count - 1, &unfolded));
    }
    return 0;
}

/* Fills t->walked, innermost first. */
static int walk_stack(struct tree *t, uint32_t node, size_t depth)
{
    const Heapwire__TreeQuery *options = t->options;
    if (options->by_module) return names_list_modules(t->names, node, &t->walked, t->a->q->err);
    t->walked.count = 0;
    struct stack_walk walk = stack_walk_at(t->names, node);
    for (uint32_t frame; !(options->invert && t->walked.count > depth) && stack_walk_next(&walk, &frame);)
        TRY(array_push(&t->walked, t->a->q->err, options->lines ? frame : names_function_frame(t->names, frame)));
    return 0;
}

static int add_path(struct tree *t, struct item *item)
{
    struct query *q = t->a->q;
    const Heapwire__TreeQuery *options = t->options;
    size_t depth = options->depth ? options->depth : SIZE_MAX - 1;
    TRY(walk_stack(t, q->view->sites.items[item->site].stack, depth));
    size_t length = min_u64(t->walked.count, depth);
    const struct tag *tags = q->view->tags.items;
    uint32_t tag = options->by_tag ? q->view->sites.items[item->site].tag : 0, tag_count = tag ? tags[tag].depth : 0;
    if (t->paths.count + tag_count + length > INT32_MAX)
        return error_set(q->err, HEAPWIRE_ELIMIT, "the tree has too many frames: narrow it, or give a depth");
    TRY(array_reserve(&t->paths, t->paths.count + tag_count + length, q->err));
    *item = (struct item){t->paths.count, item->site, (uint32_t)(tag_count + length), t->walked.count > length};
    for (; tag; tag = tags[tag].parent)
        t->paths.items[t->paths.count + tags[tag].depth - 1] = (uint32_t)(t->names->frames.count + tag);
    t->paths.count += tag_count;
    for (size_t i = 0; i < length; i++)
        t->paths.items[t->paths.count++] = t->walked.items[options->invert ? i : t->walked.count - 1 - i];
    return 0;
}

/* Lays the items out by allocator, and gives each allocator its branch. */
static int gather(struct tree *t, struct branch *roots)
{
    struct query *q = t->a->q;
    const struct view *v = q->view;
    for (size_t site = 0; site < v->sites.count; site++)
        roots[v->sites.items[site].allocator].end += t->by_site[site].count > 0;
    size_t count = 0;
    for (struct branch *root = roots; root < roots + v->allocators.count; root++) {
        root->first = count;
        count += root->end;
        root->end = root->first;
    }
    TRY(arena_new(&q->arena, t->items, count, q->err));
    TRY(arena_new(&q->arena, t->spare, count, q->err));
    for (uint32_t site = 0; site < v->sites.count; site++) {
        if (!t->by_site[site].count) continue;
        uint32_t id = v->sites.items[site].allocator;
        totals_add(&roots[id].totals, t->by_site[site]);
        if (v->allocators.items[id].kind == ALLOCATOR_HEAP_HANDLE)
            totals_add(&roots[ALLOCATOR_HEAP].totals, t->by_site[site]);
        struct item *item = &t->items[roots[id].end++];
        item->site = site;
        TRY(add_path(t, item));
    }
    return 0;
}

struct ranked {
    uint64_t weight;
    uint32_t rank, allocator;
};

static int heaviest_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->weight != b->weight ? compare_u64(b->weight, a->weight) : compare_u64(a->rank, b->rank);
}

/* Roots keep their fixed order. The Windows heaps come straight after `heap`, and are sorted as any siblings are. */
static int order_allocators(struct tree *t, const struct branch *roots, struct ranked **out)
{
    struct query *q = t->a->q;
    const struct view *v = q->view;
    TRY(arena_new(&q->arena, *out, v->allocators.count, q->err));
    size_t heap_count = 0;
    for (uint32_t rank = 0; rank < v->allocators.count; rank++) {
        uint32_t id = v->allocators.order[rank];
        (*out)[rank] = (struct ranked){weigh(t, &roots[id].totals), rank, id};
        heap_count += v->allocators.items[id].kind == ALLOCATOR_HEAP_HANDLE;
    }
    if (t->options->sort != SORT(NAME)) qsort(*out + 1, heap_count, sizeof **out, heaviest_first);
    return 0;
}

static int make_tag_frames(struct tree *t)
{
    struct query *q = t->a->q;
    struct view *v = q->view;
    TRY(view_need_tags(v, q->err));
    TRY(arena_new(&q->arena, t->tags, v->tags.count, q->err));
    for (size_t tag = 0; tag < v->tags.count; tag++) {
        uint32_t index = (uint32_t)(t->names->frames.count + tag);
        /* No file is called "/", so a tag does not get the key of a function of its name. */
        t->tags[tag] = (struct stack_frame){
            .name = v->tags.items[tag].name, .module = "/", .file = "", .function = index, .place = index};
    }
    return 0;
}

static int send_tree(struct tree *t)
{
    struct query *q = t->a->q;
    struct view *v = q->view;
    struct branch *roots;
    TRY(view_expect_names(q->view, q->err));
    TRY(t->options->frees ? totals_of_frees(q, &t->by_site) : totals_of_allocations(q, &t->by_site));
    if (t->options->unfreed_only) TRY(totals_keep_unfreed(q, t->by_site, t->options->by_tag));
    TRY(view_need_names(v, q->err));
    t->names = v->names;
    if (t->options->by_tag) TRY(make_tag_frames(t));
    TRY(arena_new(&q->arena, t->branch_of, t->names->frames.count + v->tags.count, q->err));
    TRY(arena_new(&q->arena, roots, v->allocators.count, q->err));
    TRY(gather(t, roots));
    struct ranked *order;
    TRY(order_allocators(t, roots, &order));

    /* A heap without a sample in the selection is not known to be empty, and its root has the error. */
    bool has_sampled_root = v->session.sample_bytes && q->selection.allocators[ALLOCATOR_HEAP];
    size_t root_count = has_sampled_root && !roots[ALLOCATOR_HEAP].totals.count, heap_count = 0;
    for (size_t id = 0; id < v->allocators.count; id++)
        *(v->allocators.items[id].kind == ALLOCATOR_HEAP_HANDLE ? &heap_count : &root_count) +=
            roots[id].totals.count > 0;
    struct unfolded heap = {0}, unfolded;
    for (size_t i = 0; i < v->allocators.count; i++) {
        struct branch *root = &roots[order[i].allocator];
        struct allocator *allocator = &v->allocators.items[order[i].allocator];
        if (!root->totals.count && !(has_sampled_root && order[i].allocator == ALLOCATOR_HEAP)) continue;
        /* The parent of a Windows heap is `heap`, which is then node 0. */
        bool is_heap = allocator->kind == ALLOCATOR_HEAP_HANDLE;
        if (is_heap && !heap.is_open) continue;
        t->allocator = order[i].allocator;
        root->is_first = t->node_count == 1;
        root->is_only = (is_heap ? heap_count : root_count) == 1;
        Heapwire__TreeNode *node;
        TRY(add_node(t, is_heap ? HEAPWIRE__TREE_NODE__KIND__KIND_HEAP : HEAPWIRE__TREE_NODE__KIND__KIND_ALLOCATOR, 0,
                     &root->totals, &node));
        node->allocator = allocator->text;
        node->name = answer_allocator_name(allocator);
        node->heap = is_heap ? allocator->key : 0;
        t->a->page_bytes += strlen(node->name);
        TRY(unfold(t, node, root, is_heap ? &heap : NULL, unfolding_text_identity(allocator->text), &unfolded));
        if (order[i].allocator == ALLOCATOR_HEAP) {
            heap = unfolded;
            node->truncated |= heap_count && !heap.is_open;
        }
        if (unfolded.is_open) TRY(send_frames(t, root->first, root->end, t->node_count - 1, &unfolded));
    }
    return 0;
}

int answer_tree(struct answer *a, const Heapwire__Request *request)
{
    const Heapwire__TreeQuery *options = request->tree;
    if (options->frees && options->unfreed_only)
        return error_set(a->q->err, HEAPWIRE_EINVALID, "a tree of frees has no unfreed bytes to keep");
    struct tree t = {.a = a, .options = options};
    int rc = unfolding_init(&t.unfolding, options->unfolding, a->q->err);
    if (rc == 0) rc = send_tree(&t);
    unfolding_free(&t.unfolding);
    free(t.paths.items);
    free(t.walked.items);
    free(t.pending.items);
    return rc;
}
