#include "server/query/engine/rows.h"

#include "server/store/vm_call.h"

static int describe_call(struct answer *a, uint64_t detail, char **call_name, char ***flags, size_t *flag_count)
{
    struct vm_call call = vm_call_unpack(detail);
    struct vm_flag_names *names;
    TRY(arena_new(&a->arena, names, 1, a->q->err));
    vm_call_flags(call, names);
    *call_name = (char *)vm_call_name(call);
    *flags = (char **)names->names;
    *flag_count = names->count;
    a->page_bytes += sizeof *names;
    return 0;
}

int rows_read_allocation(struct query *q, uint64_t id, struct record *out)
{
    struct view *v = q->view;
    size_t block = blocks_find_id(&v->blocks, id);
    if (block < v->folded.block_count) return view_find_kept(v, id, out, q->err);
    TRY(view_read_block(v, block, BLOCK_WANT_ALL, q->err));
    *out = *blocks_allocation(&v->blocks, block, id);
    return 0;
}

int rows_send_allocation(struct answer *a, const struct row *row, bool with_stack)
{
    struct view *v = a->q->view;
    const struct record *r = &row->record;
    struct site site = v->sites.items[r->site];
    struct allocator *allocator = &v->allocators.items[site.allocator];
    TRY(view_need_threads(v, a->q->err));
    char *thread_name = view_thread_name(v, r->thread);
    if (with_stack) TRY(answer_prepare_stack(a, site.stack));

    Heapwire__Allocation *out;
    TRY(answer_add(a, allocations, out, strlen(thread_name) + strlen(allocator->name)));
    out->id = r->id;
    out->allocator = allocator->text;
    out->allocator_name = allocator->name;
    out->time_ns = r->time_ns;
    out->thread = r->thread;
    out->thread_name = thread_name;
    out->address = r->address;
    out->size = r->size_bytes;
    out->unfreed_bytes = row->unfreed_bytes;
    out->unfreed_reserved_bytes = row->unfreed_reserved_bytes;
    if (view_interval(v, site.allocator)) {
        struct weight weight = view_weigh(v, r->site, r->id, r->size_bytes);
        out->stands_for_count = weight.count;
        out->stands_for_bytes = weight.bytes;
    }
    if (allocator->kind == ALLOCATOR_CUSTOM) out->user_data = r->detail;
    if (allocator_is_of_pages(allocator)) TRY(describe_call(a, r->detail, &out->call, &out->flags, &out->n_flags));
    TRY(answer_take_tag(a, site.tag, &out->tag));
    return with_stack ? answer_take_stack(a, &out->stack, &out->n_stack) : 0;
}

int rows_send_free(struct answer *a, const struct record *r)
{
    struct view *v = a->q->view;
    struct site site = v->sites.items[r->site];
    struct allocator *allocator = &v->allocators.items[site.allocator];
    TRY(view_need_threads(v, a->q->err));
    char *thread_name = view_thread_name(v, r->thread);
    TRY(answer_prepare_stack(a, site.stack));

    Heapwire__Free *out;
    TRY(answer_add(a, frees, out, strlen(thread_name)));
    out->time_ns = r->time_ns;
    out->thread = r->thread;
    out->thread_name = thread_name;
    out->address = r->address;
    out->size = r->size_bytes;
    out->allocator = allocator->text;
    if (r->kind & RECORD_SUPERSEDED) out->kind = HEAPWIRE__FREE__KIND__KIND_SUPERSEDED;
    if (r->kind & RECORD_LATE) out->kind = HEAPWIRE__FREE__KIND__KIND_LATE;
    if (allocator->kind == ALLOCATOR_CUSTOM) out->user_data = r->detail;
    if (allocator_is_of_pages(allocator)) TRY(describe_call(a, r->detail, &out->call, &out->flags, &out->n_flags));
    TRY(answer_take_tag(a, site.tag, &out->tag));
    return answer_take_stack(a, &out->stack, &out->n_stack);
}
