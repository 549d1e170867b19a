#include "server/query/engine/answer.h"

enum { PAGE_BYTES = 256 << 10, MESSAGE_BYTES = 48 };

struct answer answer_begin(struct query *q)
{
    return (struct answer){.q = q, .status = HEAPWIRE__STATUS__INIT, .page = HEAPWIRE__RESPONSE__INIT};
}

static int send_page(struct answer *a)
{
    int rc = sink_send(a->q->sink, &a->page, a->q->err);
    heapwire__response__init(&a->page);
    arena_free(&a->arena);
    a->page_bytes = 0;
    return rc;
}

/* The list has room up to the next power of two. */
static int append(struct answer *a, void ***items, size_t *count, void *message)
{
    if (!(*count & (*count - 1))) {
        void **grown;
        TRY(arena_new(&a->arena, grown, *count ? 2 * *count : 1, a->q->err));
        if (*count) memcpy(grown, *items, *count * sizeof *grown);
        *items = grown;
    }
    (*items)[(*count)++] = message;
    return 0;
}

int answer_add_message(struct answer *a, size_t list_offset, size_t extra_bytes, void *message_pointer)
{
    if (a->page_bytes && a->page_bytes + extra_bytes > PAGE_BYTES) TRY(send_page(a));
    a->page_bytes += MESSAGE_BYTES + extra_bytes;

    if (!a->last_list || a->last_list->offset != list_offset)
        for (a->last_list = heapwire__response__descriptor.fields; a->last_list->offset != list_offset;) a->last_list++;
    const ProtobufCMessageDescriptor *type = a->last_list->descriptor;
    void *message = arena_alloc(&a->arena, 1, type->sizeof_message);
    if (!message) return error_no_memory(a->q->err);
    protobuf_c_message_init(type, message);
    memcpy(message_pointer, &message, sizeof message);

    char *page = (char *)&a->page;
    return append(a, (void ***)(page + list_offset), (size_t *)(page + a->last_list->quantifier_offset), message);
}

int answer_stack_frame(struct answer *a, uint32_t frame, uint32_t *index)
{
    struct query *q = a->q;
    const struct names *n = q->view->names;
    if (!a->frame_numbers) TRY(arena_new(&q->arena, a->frame_numbers, n->frames.count, q->err));
    const struct stack_frame *f = &n->frames.items[frame];
    uint32_t *number = &a->frame_numbers[f->place];
    if (!*number) {
        char scratch[STACK_FRAME_NAME_BYTES];
        const char *name = stack_frame_name(f, scratch);
        Heapwire__Frame *out;
        TRY(answer_add(a, frames, out, strlen(name) + strlen(f->module) + strlen(f->file)));
        out->name = f->name ? (char *)name : arena_copy(&a->arena, name, strlen(name));
        if (!out->name) return error_no_memory(q->err);
        out->module = (char *)f->module;
        out->file = (char *)f->file;
        out->line = f->line;
        out->inlined = f->inlined;
        *number = ++a->frame_count;
    }
    *index = *number - 1;
    return 0;
}

int answer_prepare_stack(struct answer *a, uint32_t node)
{
    TRY(view_need_names(a->q->view, a->q->err));
    a->stack.count = 0;
    struct stack_walk walk = stack_walk_at(a->q->view->names, node);
    for (uint32_t frame, index; stack_walk_next(&walk, &frame);) {
        TRY(answer_stack_frame(a, frame, &index));
        TRY(array_push(&a->stack, a->q->err, index));
    }
    return 0;
}

int answer_take_stack(struct answer *a, uint32_t **stack, size_t *count)
{
    TRY(arena_new(&a->arena, *stack, a->stack.count, a->q->err));
    memcpy(*stack, a->stack.items, a->stack.count * sizeof **stack);
    *count = a->stack.count;
    a->page_bytes += a->stack.count * sizeof **stack;
    return 0;
}

int answer_take_tag(struct answer *a, uint32_t tag, char **path)
{
    TRY(tags_path(a->q->view, tag, &a->arena, path, a->q->err));
    a->page_bytes += strlen(*path);
    return 0;
}

int answer_make_totals(struct answer *a, uint32_t allocator, const struct totals *t, bool of_frees,
                       Heapwire__Totals **out)
{
    TRY(arena_new(&a->arena, *out, 1, a->q->err));
    Heapwire__Totals *totals = *out;
    heapwire__totals__init(totals);
    *(of_frees ? &totals->free_count : &totals->allocation_count) = t->count;
    *(of_frees ? &totals->freed_bytes : &totals->allocated_bytes) = t->bytes;
    totals->unfreed_count = t->unfreed_count;
    totals->unfreed_bytes = t->unfreed_bytes;
    uint64_t interval_bytes = view_interval(a->q->view, allocator);
    if (!interval_bytes) return 0;
    struct per_total errors = sampling_errors(interval_bytes, t);
    *(of_frees ? &totals->free_count_error : &totals->allocation_count_error) = errors.count;
    *(of_frees ? &totals->freed_bytes_error : &totals->allocated_bytes_error) = errors.bytes;
    if (of_frees) return 0;
    totals->unfreed_count_error = errors.unfreed_count;
    totals->unfreed_bytes_error = errors.unfreed_bytes;
    return 0;
}

int answer_allocator_totals(struct answer *a, const struct totals *by_site)
{
    struct query *q = a->q;
    struct view *v = q->view;
    struct totals *sums;
    TRY(arena_new(&q->arena, sums, v->allocators.count, q->err));
    for (size_t site = 0; site < v->sites.count; site++) {
        uint32_t id = v->sites.items[site].allocator;
        totals_add(&sums[id], by_site[site]);
        if (v->allocators.items[id].kind == ALLOCATOR_HEAP_HANDLE) totals_add(&sums[ALLOCATOR_HEAP], by_site[site]);
    }
    for (size_t i = 0; i < v->allocators.count; i++) {
        uint32_t id = v->allocators.order[i];
        struct allocator *allocator = &v->allocators.items[id];
        if (!q->selection.allocators[id] || !answer_lists_allocator(v, id)) continue;
        Heapwire__AllocatorTotals *out;
        TRY(answer_add(a, allocators, out, strlen(allocator->name)));
        out->allocator = allocator->text;
        out->name = answer_allocator_name(allocator);
        TRY(answer_make_totals(a, id, &sums[id], false, &out->totals));
    }
    return 0;
}

int answer_finish(struct answer *a)
{
    struct view *v = a->q->view;
    const struct selection *selected = &a->q->selection;
    Heapwire__Status *s = &a->status;
    s->session_id = v->session.id;
    s->session_name = v->session.name;
    s->live = v->session.live;
    /* What is live at a moment may have been made before the range. */
    TRY(coverage_describe_answer(v, selected->allocators, a->moment_count ? 0 : selected->from.time_ns,
                                 selected->horizon.time_ns, s, a->q->err));
    s->from_ns = selected->from.time_ns;
    s->to_ns = selected->to.time_ns;
    s->duration_ns = v->session.duration_ns;
    s->blocks_decoded = v->blocks.decoded_count;
    s->block_count = v->facts.block_count;

    a->page.last = true;
    a->page.status = s;
    a->page.moments = a->moments;
    a->page.n_moments = a->moment_count;
    return send_page(a);
}

void answer_free(struct answer *a)
{

    free(a->stack.items);
    arena_free(&a->arena);
}
