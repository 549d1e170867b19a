#include "agent/windows/snapshot/thread_data.h"

#include <string.h>

#include "agent/windows/os/pe.h"
#include "agent/windows/snapshot/owners.h"
#include "agent/windows/stack/loads.h"
#include "proto/base/search.h"

enum { TEB_BYTES = 0x2000, VARIABLES_OFFSET = 0x58, MORE_SLOTS_OFFSET = 0x1780, FIBER_SLOTS_OFFSET = 0x17c8 };
enum { FIBER_SLOT_GROUPS = 8, MAX_MODULES_WITH_VARIABLES = 4096, WINE_TEB_BYTES = 64 << 10 };

/* An address within a block of that thread's. A wrong one only gives a root the wrong name. */
struct anchor {
    uintptr_t address;
    unsigned thread;
};

static SCRATCH_LIST(struct anchor) anchors;
static size_t variables_count; /* Each module that has thread-local variables has an index below this. */

static void count_variables(const struct loaded *module)
{
    const IMAGE_TLS_DIRECTORY64 *directory = pe_directory(module->base, IMAGE_DIRECTORY_ENTRY_TLS, &(size_t){0});
    if (!directory || !platform_is_readable((uintptr_t)&directory->AddressOfIndex) ||
        !platform_is_readable(directory->AddressOfIndex))
        return;
    DWORD index = *(const DWORD *)directory->AddressOfIndex;
    if (index >= variables_count && index < MAX_MODULES_WITH_VARIABLES) variables_count = index + 1;
}

/* Wine interrupts a thread with a signal, whose stack comes after the TEB and keeps a copy of its registers. */
static void claim_signal_stack(uintptr_t teb)
{
    if (nt.is_wine && teb % WINE_TEB_BYTES == 0) survey_claim(teb + TEB_BYTES, teb + WINE_TEB_BYTES, SURVEY_NO_ROOT, 0);
}

void thread_data_begin(void)
{
    claim_signal_stack((uintptr_t)NtCurrentTeb());
    memset(&anchors, 0, sizeof anchors);
    variables_count = 0;
    loads_each(count_variables);
}

static void add_anchors(uintptr_t first, size_t count, unsigned thread)
{
    const uintptr_t *pointers = (const uintptr_t *)first;
    if (!count || !platform_is_readable(first) || !platform_is_readable((uintptr_t)&pointers[count - 1])) return;
    for (size_t i = 0; i < count; i++)
        if (pointers[i]) SCRATCH_ADD(&anchors, (struct anchor){pointers[i], thread});
}

void thread_data_add(const struct stopped_thread *thread, unsigned number)
{
    uintptr_t teb = (uintptr_t)thread->teb, fiber_slots = *(const uintptr_t *)(teb + FIBER_SLOTS_OFFSET);
    MEMORY_BASIC_INFORMATION pages;
    if (nt_query_pages(thread->teb, &pages)) owners_add((uintptr_t)pages.AllocationBase, REGION_KIND(SYSTEM), "");
    survey_claim(teb, teb + TEB_BYTES, SURVEY_THREAD_LOCAL, number);
    claim_signal_stack(teb);
    add_anchors(*(const uintptr_t *)(teb + VARIABLES_OFFSET), variables_count, number);
    add_anchors(teb + MORE_SLOTS_OFFSET, 1, number);
    add_anchors(teb + FIBER_SLOTS_OFFSET, 1, number);
    if (fiber_slots) add_anchors(fiber_slots + sizeof(LIST_ENTRY), FIBER_SLOT_GROUPS, number);
}

void thread_data_sort(void)
{
    scratch_sort(anchors.items, anchors.count, sizeof *anchors.items);
}

bool thread_data_claim(uintptr_t block, size_t size_bytes)
{
    const struct anchor *all = anchors.items;
    size_t at;
    SEARCH(at, anchors.count, all[at].address < block);
    if (at == anchors.count || all[at].address - block >= size_bytes) return false;
    survey_claim(block, block + size_bytes, SURVEY_THREAD_LOCAL, all[at].thread);
    return true;
}
