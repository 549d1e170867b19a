#include "tools/analysis/export/profile.h"

#include <string.h>

#include "tools/analysis/session/query.h"

uint64_t profile_value(const Heapwire__Totals *totals, enum profile_value value)
{
    const Heapwire__Totals *t = query_totals(totals);
    const uint64_t values[] = {t->allocation_count, t->allocated_bytes, t->unfreed_count, t->unfreed_bytes};
    return values[value];
}

uint64_t profile_error(const Heapwire__Totals *totals, enum profile_value value)
{
    const Heapwire__Totals *t = query_totals(totals);
    const uint64_t errors[] = {t->allocation_count_error, t->allocated_bytes_error, t->unfreed_count_error,
                               t->unfreed_bytes_error};
    return errors[value];
}

const char *profile_allocator(const Heapwire__StackTotals *stack)
{
    return query_is_windows_heap(stack->allocator) ? "heap" : stack->allocator;
}

const char *profile_allocator_name(const struct profile *p, const char *allocator)
{
    for (size_t i = 0; i < p->answer->n_allocators; i++) {
        const Heapwire__AllocatorTotals *a = p->answer->allocators[i];
        if (strcmp(a->allocator, allocator) == 0) return strcmp(a->name, allocator) == 0 ? "" : a->name;
    }
    return "";
}
