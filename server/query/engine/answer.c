#include "server/query/engine/answer.h"

#include "server/query/view/coverage.h"
#include "server/query/view/names.h"
#include "server/query/view/tags.h"

enum { PAGE_BYTES = 256 << 10, MESSAGE_BYTES = 48 };

static const ProtobufCMessageDescriptor *const descriptors[ANSWER_LISTS] = {
    [ANSWER_FRAMES] = &heapwire__frame__descriptor,
    [ANSWER_SESSIONS] = &heapwire__session__descriptor,
    [ANSWER_ALLOCATORS] = &heapwire__allocator_totals__descriptor,
    [ANSWER_STACKS] = &heapwire__stack_totals__descriptor,
    [ANSWER_NODES] = &heapwire__tree_node__descriptor,
    [ANSWER_ALLOCATIONS] = &heapwire__allocation__descriptor,
    [ANSWER_FREES] = &heapwire__free__descriptor,
    [ANSWER_COUNTERS] = &heapwire__counters__descriptor,
    [ANSWER_GROWTH] = &heapwire__growth__descriptor,
    [ANSWER_FRAME_TOTALS] = &heapwire__frame_totals__descriptor,
    [ANSWER_TAGS] = &heapwire__tag_totals__descriptor,
    [ANSWER_FAILED_ALLOCATIONS] = &heapwire__failed_allocation__descriptor,
    [ANSWER_PROCESS_COUNTERS] = &heapwire__process_counter__descriptor,
    [ANSWER_SQL_ROWS] = &heapwire__sql_row__descriptor,
};

static int send_page(struct answer *a, bool last)
{
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    page.last = last;
    page.status = last ? &a->status : NULL;
    page.moments = a->moments;
    page.n_moments = last ? a->moment_count : 0;
#define PUT(field, list) (page.field = (void *)a->lists[list].items, page.n_##field = a->lists[list].count)
    PUT(frames, ANSWER_FRAMES);
    PUT(sessions, ANSWER_SESSIONS);
    PUT(allocators, ANSWER_ALLOCATORS);
    PUT(stacks, ANSWER_STACKS);
    PUT(nodes, ANSWER_NODES);
    PUT(allocations, ANSWER_ALLOCATIONS);
    PUT(frees, ANSWER_FREES);
    PUT(counters, ANSWER_COUNTERS);
    PUT(growth, ANSWER_GROWTH);
    PUT(frame_totals, ANSWER_FRAME_TOTALS);
    PUT(tags, ANSWER_TAGS);
    PUT(failed_allocations, ANSWER_FAILED_ALLOCATIONS);
    PUT(process_counters, ANSWER_PROCESS_COUNTERS);
    PUT(sql_rows, ANSWER_SQL_ROWS);
    PUT(sql_columns, ANSWER_SQL_COLUMNS);
#undef PUT
    int rc = a->q->sink->send(a->q->sink->context, &page, a->q->err);
    for (int i = 0; i < ANSWER_LISTS; i++) a->lists[i].count = 0;
    arena_free(&a->arena);
    a->page_bytes = 0;
    return rc;
}

int answer_add_message(struct answer *a, enum answer_list list, size_t extra_bytes, void *message_pointer)
{
    if (a->page_bytes && a->page_bytes + extra_bytes > PAGE_BYTES) TRY(send_page(a, false));
    a->page_bytes += MESSAGE_BYTES + extra_bytes;
    void *message = arena_alloc(&a->arena, 1, descriptors[list]->sizeof_message);
    if (!message) return error_no_memory(a->q->err);
    protobuf_c_message_init(descriptors[list], message);
    memcpy(message_pointer, &message, sizeof message);
    return array_push(&a->lists[list], a->q->err, message);
}

int answer_frame(struct answer *a, uint32_t frame, uint32_t *index)
{
    struct query *q = a->q;
    const struct names *n = q->view->names;
    if (!a->frame_numbers) TRY(arena_new(&q->arena, a->frame_numbers, n->frames.count, q->err));
    const struct frame *f = &n->frames.items[frame];
    uint32_t *number = &a->frame_numbers[f->place];
    if (!*number) {
        char scratch[FRAME_NAME_BYTES];
        const char *name = frame_name(f, scratch);
        Heapwire__Frame *out;
        TRY(answer_add(a, ANSWER_FRAMES, out, strlen(name) + strlen(f->module) + strlen(f->file)));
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
    struct frame_walk walk = frame_walk_at(a->q->view->names, node);
    for (uint32_t frame, index; frame_walk_next(&walk, &frame);) {
        TRY(answer_frame(a, frame, &index));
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

int answer_make_totals(struct answer *a, const struct totals *t, bool of_frees, Heapwire__Totals **out)
{
    TRY(arena_new(&a->arena, *out, 1, a->q->err));
    Heapwire__Totals *totals = *out;
    heapwire__totals__init(totals);
    *(of_frees ? &totals->free_count : &totals->allocation_count) = t->count;
    *(of_frees ? &totals->freed_bytes : &totals->allocated_bytes) = t->bytes;
    totals->unfreed_count = t->unfreed_count;
    totals->unfreed_bytes = t->unfreed_bytes;
    return 0;
}

int answer_finish(struct answer *a)
{
    const struct view *v = a->q->view;
    Heapwire__Status *s = &a->status;
    s->session_id = v->session.id;
    s->session_name = v->session.name;
    s->live = v->session.live;
    /* What is live at a moment may have been made before the range. */
    TRY(coverage_describe_answer(a->q, a->moment_count ? 0 : a->q->selection.from.time_ns, s));
    s->from_ns = a->q->selection.from.time_ns;
    s->to_ns = a->q->selection.to.time_ns;
    s->duration_ns = v->session.duration_ns;
    s->blocks_decoded = v->blocks_decoded;
    s->block_count = (v->record_count + BLOCK_RECORDS - 1) >> BLOCK_SHIFT;
    return send_page(a, true);
}

void answer_free(struct answer *a)
{
    for (int i = 0; i < ANSWER_LISTS; i++) free(a->lists[i].items);
    free(a->stack.items);
    arena_free(&a->arena);
}
