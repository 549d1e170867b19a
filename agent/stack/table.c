#include "agent/stack/table.h"

#include "agent/platform.h"

enum { FIRST_SHIFT = 64 - 10, SPARSE_CAPACITY = 1 << 15 };

struct view {
    struct table_slot *slots;
    size_t capacity;
    unsigned shift;
};

static struct view view_of(char *layout)
{
    unsigned shift = (uintptr_t)layout & TABLE_SHIFT_MASK;
    return (struct view){(struct table_slot *)(layout - shift), (UINT64_MAX >> shift) + 1, shift};
}

/* Returns whether the key is new. */
static bool store(struct view view, uint64_t key, uint64_t value)
{
    size_t i = table_home(key, view.shift);
    while (view.slots[i].key && view.slots[i].key != key) i = (i + 1) & (view.capacity - 1);
    bool is_new = !view.slots[i].key;
    atomic_store_explicit(&view.slots[i].value, value, memory_order_release);
    atomic_store_explicit(&view.slots[i].key, key, memory_order_release);
    return is_new;
}

static bool grow(struct table *table)
{
    struct view old = view_of(table->layout);
    bool is_first = old.slots == table->no_slots;
    unsigned shift = is_first ? FIRST_SHIFT : old.shift - 1;
    size_t size_bytes = sizeof(struct table_slot) << (64 - shift);
    char *pages = platform_map_table(size_bytes);
    if (!pages) return false;
    size_t count = 0;
    for (struct table_slot *slot = old.slots; slot < old.slots + old.capacity; slot++)
        if (slot->key && slot->value) count += store(view_of(pages + shift), slot->key, slot->value);
    table->layout = pages + shift;
    table->count = count;
    /* Readers may still be in the old slots, so those stay mapped. */
    if (!is_first) platform_discard(old.slots, old.capacity * sizeof *old.slots);
    return true;
}

bool table_put(struct table *table, uint64_t key, uint64_t value)
{
    /* Each key that is not in its home slot costs a walk a wrong guess at a branch. */
    size_t capacity = view_of(table->layout).capacity;
    if (table->count + 1 >= capacity / (capacity <= SPARSE_CAPACITY ? 4 : 2) && !grow(table)) return false;
    table->count += store(view_of(table->layout), key, value);
    return true;
}

void table_forget_range(struct table *table, uint64_t first_key, uint64_t last_key)
{
    struct view view = view_of(table->layout);
    for (struct table_slot *slot = view.slots; slot < view.slots + view.capacity; slot++)
        if (slot->key >= first_key && slot->key <= last_key) slot->value = 0;
}
