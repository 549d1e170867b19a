#include "agent/record/lasting.h"

enum { PAGE_BYTES = 64 << 10, ALIGNMENT_BYTES = 64 };

struct lasting_page {
    atomic_size_t used_bytes;
    _Alignas(ALIGNMENT_BYTES) char bytes[PAGE_BYTES - ALIGNMENT_BYTES];
};

void *lasting_take(struct lasting *lasting, size_t size_bytes)
{
    for (struct lasting_page *page = atomic_load(&lasting->newest);;) {
        size_t offset = page ? atomic_fetch_add(&page->used_bytes, size_bytes) : sizeof page->bytes;
        if (offset + size_bytes <= sizeof page->bytes) return page->bytes + offset;
        struct lasting_page *fresh = platform_map(sizeof *fresh);
        if (!fresh) return NULL;
        if (atomic_compare_exchange_strong(&lasting->newest, &page, fresh))
            page = fresh;
        else
            platform_unmap(fresh, sizeof *fresh);
    }
}
