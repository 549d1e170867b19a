/* The rules of virtual memory. Each OS's calls come down to the same steps: reserve, commit, decommit and release. */
#include <stdio.h>

#include "server/base/numbers.h"
#include "server/ingest/model.h"
#include "server/store/vm_call.h"

/* One call as it is being applied. */
struct call {
    struct model *m;
    const struct origin *origin;
    struct vm_call vm;
    uint64_t start, end; /* Whole pages. */
    uint64_t allocation_id;
    struct heapwire_error *err;
};

static struct range_map *ranges_of(const struct call *c, uint32_t allocator)
{
    return &c->m->spans.items[allocator].ranges;
}

static int take(struct call *c, uint32_t allocator, uint64_t start, uint64_t end, unsigned kind)
{
    struct model *m = c->m;
    TRY(spans_take_range(&m->spans.items[allocator], start, end, &m->taken, c->err));
    taken_record(&m->taken, &m->recorder, c->origin, allocator, kind, vm_call_pack(c->vm));
    if (kind & RECORD_SUPERSEDED && allocator != ALLOCATOR_VIRTUAL) m->counts.superseded += m->taken.count;
    return 0;
}

static int forget_half_steps(struct call *c, uint64_t start, uint64_t end)
{
    TRY(range_map_clear(&c->m->no_access, start, end, c->err));
    return range_map_clear(&c->m->discarded, start, end, c->err);
}

static int decommit(struct call *c, uint64_t start, uint64_t end, unsigned kind)
{
    TRY(forget_half_steps(c, start, end));
    return take(c, ALLOCATOR_VIRTUAL, start, end, kind);
}

static int release(struct call *c, unsigned kind)
{
    TRY(decommit(c, c->start, c->end, kind));
    TRY(take(c, ALLOCATOR_RESERVED, c->start, c->end, kind));
    return take(c, ALLOCATOR_MAPPED, c->start, c->end, kind);
}

/* For a call that asks to give pages up, and so is a free even if we know of none there. */
static int release_or_count(struct call *c)
{
    c->m->counts.unmatched_frees += !range_map_find(ranges_of(c, ALLOCATOR_RESERVED), c->start, c->end) &&
                                    !range_map_find(ranges_of(c, ALLOCATOR_MAPPED), c->start, c->end);
    return release(c, 0);
}

/* Adds to m->fresh the parts of [start, end) that the allocator does not have. */
static int find_fresh(struct call *c, uint32_t allocator, uint64_t start, uint64_t end)
{
    while (start < end) {
        const struct range *held = range_map_find(ranges_of(c, allocator), start, end);
        struct range fresh = {.start = start, .end = held ? held->start : end};
        start = held ? held->end : end;
        if (fresh.start >= fresh.end) continue;
        struct model *m = c->m;
        if (m->fresh.count && m->fresh.items[m->fresh.count - 1].end == fresh.start)
            m->fresh.items[m->fresh.count - 1].end = fresh.end;
        else
            TRY(array_push(&m->fresh, c->err, fresh));
    }
    return 0;
}

/* Makes one allocation of m->fresh, if that has anything, and empties it. */
static int allocate_fresh(struct call *c, uint32_t allocator)
{
    struct model *m = c->m;
    size_t count = m->fresh.count;
    if (!count) return 0;
    m->fresh.count = 0;
    const struct range *fresh = m->fresh.items;
    struct span span = {.address = fresh[0].start, .end = fresh[count - 1].end};
    for (size_t i = 0; i < count; i++) span.size_bytes += fresh[i].end - fresh[i].start;
    span.ref =
        recorder_allocate(&m->recorder, c->origin, allocator, span.address, span.size_bytes, vm_call_pack(c->vm));
    c->allocation_id = span.ref.id;
    return spans_add(&m->spans.items[allocator], &span, fresh, count, c->err);
}

static int gain(struct call *c, uint32_t allocator)
{
    TRY(find_fresh(c, allocator, c->start, c->end));
    return allocate_fresh(c, allocator);
}

static int reserve(struct call *c, bool commits)
{
    /* Pages that were not reserved were not committed either, so a fresh reservation here has a commit to follow. */
    c->vm.paired = commits;
    TRY(gain(c, ALLOCATOR_RESERVED));
    c->vm.paired = commits && c->allocation_id;
    if (commits) TRY(gain(c, ALLOCATOR_VIRTUAL));

    /* No point in time may fall between the two. */
    struct cut *peak = &c->m->recorder.allocators.items[ALLOCATOR_RESERVED].row.peak;
    if (c->vm.paired && peak->next_id == c->allocation_id) *peak = recorder_now(&c->m->recorder, peak->time_ns);
    return 0;
}

/* Unless told to replace them, the OS gives only free pages: we missed the end of what we think is there. */
static bool may_overlay(struct vm_call vm)
{
    switch (vm.function) {
    case VM_MMAP: return vm.flags & LINUX_MAP_FIXED && !(vm.flags & LINUX_MAP_FIXED_NOREPLACE);
    case VM_MREMAP: return vm.flags & LINUX_MREMAP_FIXED;
    case VM_MAP_VIEW: return true;
    default: return !(vm.flags & WINDOWS_MEM_RESERVE) || vm.flags & WINDOWS_MEM_REPLACE_PLACEHOLDER;
    }
}

static int linux_mmap(struct call *c)
{
    bool replaces = may_overlay(c->vm);
    bool is_file = !(c->vm.flags & LINUX_MAP_ANONYMOUS);
    if (!replaces || is_file) {
        TRY(release(c, replaces ? 0 : RECORD_SUPERSEDED));
    } else {
        TRY(decommit(c, c->start, c->end, 0));
        TRY(take(c, ALLOCATOR_MAPPED, c->start, c->end, 0));
    }
    return is_file ? gain(c, ALLOCATOR_MAPPED) : reserve(c, c->vm.protection & LINUX_PROT_ACCESS);
}

/* PROT_NONE and MADV_DONTNEED are each half of a decommit. */
static int linux_half_decommit(struct call *c, struct range_map *this_half, struct range_map *other_half)
{
    struct model *m = c->m;
    m->taken.count = 0;
    for (const struct range *other; (other = range_map_find(other_half, c->start, c->end));) {
        uint64_t start = max_u64(c->start, other->start), end = min_u64(c->end, other->end);
        TRY(range_map_cut_found(other_half, start, end, c->err));
        TRY(spans_take_more(&m->spans.items[ALLOCATOR_VIRTUAL], start, end, &m->taken, c->err));
    }
    taken_record(&m->taken, &m->recorder, c->origin, ALLOCATOR_VIRTUAL, 0, vm_call_pack(c->vm));

    TRY(range_map_clear(this_half, c->start, c->end, c->err));
    const struct range *held;
    for (uint64_t start = c->start; (held = range_map_find(ranges_of(c, ALLOCATOR_VIRTUAL), start, c->end));) {
        struct range half = {.start = max_u64(start, held->start), .end = min_u64(c->end, held->end)};
        TRY(range_map_insert(this_half, half, c->err));
        start = half.end;
    }
    return 0;
}

static int linux_mprotect(struct call *c)
{
    if (!(c->vm.protection & LINUX_PROT_ACCESS)) return linux_half_decommit(c, &c->m->no_access, &c->m->discarded);
    TRY(forget_half_steps(c, c->start, c->end));
    const struct range *held;
    for (uint64_t start = c->start; (held = range_map_find(ranges_of(c, ALLOCATOR_RESERVED), start, c->end));) {
        uint64_t end = min_u64(c->end, held->end);
        TRY(find_fresh(c, ALLOCATOR_VIRTUAL, max_u64(start, held->start), end));
        start = end;
    }
    return allocate_fresh(c, ALLOCATOR_VIRTUAL);
}

static int linux_mremap_from(struct call *c)
{
    static const uint32_t kinds[] = {ALLOCATOR_MAPPED, ALLOCATOR_VIRTUAL, ALLOCATOR_RESERVED};
    map_remove(&c->m->remapping, c->origin->thread);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!range_map_find(ranges_of(c, kinds[i]), c->start, max_u64(c->end, c->start + 1))) continue;
        TRY(map_put(&c->m->remapping, c->origin->thread, kinds[i], c->err));
        break;
    }
    return c->vm.flags & LINUX_MREMAP_DONTUNMAP || c->start == c->end ? 0 : release_or_count(c);
}

static int linux_mremap_to(struct call *c)
{
    uint64_t allocator = map_get(&c->m->remapping, c->origin->thread);
    map_remove(&c->m->remapping, c->origin->thread);
    TRY(release(c, may_overlay(c->vm) ? 0 : RECORD_SUPERSEDED));
    if (allocator == ALLOCATOR_MAPPED) return gain(c, ALLOCATOR_MAPPED);
    return allocator ? reserve(c, allocator == ALLOCATOR_VIRTUAL) : 0;
}

static int windows_virtual_alloc(struct call *c)
{
    uint32_t type = c->vm.flags;
    if (!may_overlay(c->vm)) TRY(release(c, RECORD_SUPERSEDED));
    return type & (WINDOWS_MEM_RESERVE | WINDOWS_MEM_COMMIT) ? reserve(c, type & WINDOWS_MEM_COMMIT) : 0;
}

/* Windows frees a whole region by its first address alone. */
static void extend_to_region(struct call *c, uint32_t allocator)
{
    struct span region;
    c->end = spans_newest_at(&c->m->spans.items[allocator], c->start, &region) ? region.end : c->start;
}

static int windows_virtual_free(struct call *c, bool is_whole)
{
    uint32_t type = c->vm.flags;
    if (type & WINDOWS_MEM_COALESCE_PLACEHOLDERS) return 0;
    if (is_whole) extend_to_region(c, ALLOCATOR_RESERVED);
    bool keeps_addresses = !(type & WINDOWS_MEM_RELEASE) || type & WINDOWS_MEM_PRESERVE_PLACEHOLDER;
    return keeps_addresses ? decommit(c, c->start, c->end, 0) : release_or_count(c);
}

static struct vm_call describe(const struct event *e)
{
    uint32_t first = (uint32_t)e->extras[0], second = (uint32_t)e->extras[1];
    switch (e->kind) {
    case EVENT(MMAP): return (struct vm_call){VM_MMAP, false, first, second};
    case EVENT(MUNMAP): return (struct vm_call){VM_MUNMAP, false, 0, 0};
    case EVENT(MPROTECT): return (struct vm_call){VM_MPROTECT, false, first, 0};
    case EVENT(MADVISE): return (struct vm_call){VM_MADVISE, false, 0, first};
    case EVENT(VIRTUAL_ALLOC):
        return (struct vm_call){VM_VIRTUAL_ALLOC + min_u64(e->extras[2], 2), false, first, second};
    case EVENT(VIRTUAL_FREE): return (struct vm_call){VM_VIRTUAL_FREE + min_u64(second, 1), false, 0, first};
    case EVENT(MAP_VIEW): return (struct vm_call){VM_MAP_VIEW, false, first, 0};
    case EVENT(UNMAP_VIEW): return (struct vm_call){VM_UNMAP_VIEW, false, 0, 0};
    default: return (struct vm_call){VM_MREMAP, false, 0, first};
    }
}

bool pages_may_overlay(const struct event *e)
{
    return e->kind != EVENT(HEAP_ALLOC) && e->kind != EVENT(CUSTOM_ALLOC) && may_overlay(describe(e));
}

static int apply(struct call *c, const struct event *e)
{
    switch (e->kind) {
    case EVENT(MMAP): return linux_mmap(c);
    case EVENT(MUNMAP): return release_or_count(c);
    case EVENT(MPROTECT): return linux_mprotect(c);
    case EVENT(MADVISE):
        return c->vm.flags == LINUX_MADV_DONTNEED ? linux_half_decommit(c, &c->m->discarded, &c->m->no_access) : 0;
    case EVENT(MREMAP_FROM): return linux_mremap_from(c);
    case EVENT(MREMAP_TO): return linux_mremap_to(c);
    case EVENT(VIRTUAL_ALLOC): return windows_virtual_alloc(c);
    case EVENT(VIRTUAL_FREE): return windows_virtual_free(c, e->size == 0);
    case EVENT(MAP_VIEW): TRY(release(c, 0)); return gain(c, ALLOCATOR_MAPPED);
    default: extend_to_region(c, ALLOCATOR_MAPPED); return release_or_count(c);
    }
}

static int save_call(const struct call *c)
{
    struct vm_flag_names flags;
    vm_call_flags(c->vm, &flags);
    char text[VM_MAX_FLAGS * 32] = "";
    for (size_t i = 0, length = 0; i < flags.count; i++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%s", i ? "|" : "", flags.names[i]);
    return store_run(c->m->recorder.store, STMT_INSERT_VIRTUAL_CALL, c->err,
                     VALUES(value_number(c->origin->time_ns), value_number(c->origin->thread),
                            value_text(vm_call_name(c->vm)), value_number(c->start), value_number(c->end - c->start),
                            value_text(text), value_number(c->allocation_id),
                            value_number(recorder_describe_site(&c->m->recorder, 0, c->origin->stack).stack)));
}

int pages_apply(struct model *m, const struct event *e, struct heapwire_error *err)
{
    struct call c = {.m = m, .origin = &e->origin, .vm = describe(e), .err = err};
    uint64_t page_bytes = m->page_bytes;
    if (e->kind == EVENT(MMAP) && c.vm.flags & LINUX_MAP_HUGETLB) {
        enum { DEFAULT_HUGE_SHIFT = 21 };
        unsigned shift = c.vm.flags >> LINUX_MAP_HUGE_SHIFT;
        page_bytes = (uint64_t)1 << (shift ? shift : DEFAULT_HUGE_SHIFT);
    }
    c.start = e->address & ~(m->page_bytes - 1);
    uint64_t size_bytes = add_capped(add_capped(e->size, e->address - c.start), page_bytes - 1) & ~(page_bytes - 1);
    c.end = e->size ? add_capped(c.start, size_bytes) : c.start;

    uint64_t position = recorder_now(&m->recorder, 0).position;
    TRY(apply(&c, e));
    return recorder_now(&m->recorder, 0).position > position ? save_call(&c) : 0;
}
