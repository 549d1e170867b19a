#include "agent/record/names.h"

#include <string.h>

#include "agent/platform.h"

enum { PAGE_NAMES = 256, PAGE_COUNT = (UINT16_MAX + 1) / PAGE_NAMES };

struct name {
    atomic_uint version; /* 0 if it was never set. */
    char text[NAMES_MAX_BYTES + 1];
};

static _Atomic(struct name *) pages[PAGE_COUNT];
static atomic_uint version;

void names_set(uint16_t allocator, const char *name)
{
    struct name *page = atomic_load(&pages[allocator / PAGE_NAMES]);
    if (!page) {
        struct name *fresh = platform_map(PAGE_NAMES * sizeof *fresh);
        if (!fresh) return;
        if (atomic_compare_exchange_strong(&pages[allocator / PAGE_NAMES], &page, fresh))
            page = fresh;
        else
            platform_unmap(fresh, PAGE_NAMES * sizeof *fresh);
    }
    struct name *entry = &page[allocator % PAGE_NAMES];
    if (atomic_load(&entry->version) && strncmp(entry->text, name, NAMES_MAX_BYTES) == 0) return;
    strncpy(entry->text, name, NAMES_MAX_BYTES);

    /* The entry has its version before a reader can learn of that version. */
    unsigned seen = atomic_load(&version);
    do {
        atomic_store(&entry->version, seen + 1);
    } while (!atomic_compare_exchange_weak(&version, &seen, seen + 1));
}

unsigned names_version(void)
{
    return atomic_load(&version);
}

int names_next(uint32_t *allocator, unsigned since_version, char name[NAMES_MAX_BYTES])
{
    for (uint32_t id = *allocator; id <= UINT16_MAX; id++) {
        struct name *page = atomic_load(&pages[id / PAGE_NAMES]);
        if (!page) {
            id |= PAGE_NAMES - 1;
        } else if (atomic_load(&page[id % PAGE_NAMES].version) > since_version) {
            memcpy(name, page[id % PAGE_NAMES].text, NAMES_MAX_BYTES);
            *allocator = id;
            return (int)strnlen(name, NAMES_MAX_BYTES);
        }
    }
    return -1;
}
