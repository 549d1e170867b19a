#include "agent/base/emergency.h"

#include "agent/platform.h"

enum { EMERGENCY_BYTES = 8 << 20, LARGEST_PAGE_BYTES = 64 << 10 };

static _Atomic(char *) pages;
static atomic_size_t used_bytes;

void emergency_init(void)
{
    if (!atomic_load(&pages)) atomic_store(&pages, platform_map(EMERGENCY_BYTES));
}

void *emergency_take(size_t size_bytes)
{
    char *start = atomic_load(&pages);
    const struct platform_local *local = platform_local();
    size_t limit_bytes = local->is_failing || local->is_agent ? EMERGENCY_BYTES : EMERGENCY_BYTES / 2;
    if (!start || size_bytes > limit_bytes) return NULL;
    size_bytes = (size_bytes + LARGEST_PAGE_BYTES - 1) / LARGEST_PAGE_BYTES * LARGEST_PAGE_BYTES;
    size_t offset = atomic_load(&used_bytes);
    while (offset + size_bytes <= limit_bytes)
        if (atomic_compare_exchange_weak(&used_bytes, &offset, offset + size_bytes)) return start + offset;
    return NULL;
}

bool emergency_holds(const void *address)
{
    const char *start = atomic_load(&pages);
    return start && (uintptr_t)address - (uintptr_t)start < EMERGENCY_BYTES;
}
