/* table.h: a growing hash table from one 64-bit number to another, neither of them 0.
 * Threads: one writes at a time, and any may read meanwhile. Such a reader can miss an entry while the table grows,
 * so it must look again as the writer before it adds one. */
#ifndef HEAPWIRE_AGENT_STACK_TABLE_H
#define HEAPWIRE_AGENT_STACK_TABLE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TABLE_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

enum { TABLE_SHIFT_MASK = 63 };

struct table_slot {
    _Atomic uint64_t key, value;
};

struct table {
    /* The slots' address plus 64 less the log of their number: one word, so that readers see the two change at once.
     * It has a cache line to itself, since every thread reads it and writers change the count. */
    _Alignas(64) _Atomic(char *) layout;
    _Alignas(64) size_t count;
    _Alignas(64) struct table_slot no_slots[2];
};

#define TABLE_EMPTY(self)                                                                                              \
    {                                                                                                                  \
        .layout = (char *)(self).no_slots + TABLE_SHIFT_MASK                                                           \
    }

bool table_put(struct table *table, uint64_t key, uint64_t value); /* Adds or replaces. False if memory ran out. */
void table_forget_range(struct table *table, uint64_t first_key, uint64_t last_key);

static inline size_t table_home(uint64_t key, unsigned shift)
{
    return key * TABLE_MULTIPLIER >> shift;
}

/* The key's value, or 0. */
static inline uint64_t table_get(struct table *table, uint64_t key)
{
    char *layout = atomic_load_explicit(&table->layout, memory_order_acquire);
    unsigned shift = (uintptr_t)layout & TABLE_SHIFT_MASK;
    struct table_slot *slots = (struct table_slot *)(layout - shift);
    for (size_t i = table_home(key, shift);; i = (i + 1) & (UINT64_MAX >> shift)) {
        uint64_t found = atomic_load_explicit(&slots[i].key, memory_order_acquire);
        if (found == key) return atomic_load_explicit(&slots[i].value, memory_order_acquire);
        if (!found) return 0;
    }
}

#endif
