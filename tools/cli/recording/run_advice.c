#include "tools/cli/recording/run_advice.h"

#include <string.h>

#include "proto/base/numbers.h"
#include "tools/cli/output/answer.h"

enum {
    MAX_COMMANDS = 3,
    NOTABLE_BYTES = 32 << 20, /* Code, stacks and the agent make any process some MiB larger than its heap. */
};

struct advice {
    struct invocation *call;
    const struct run_facts *facts;
    const char *reasons[MAX_COMMANDS], *commands[MAX_COMMANDS];
    size_t count;
};

/* The first ones count. */
static void add(struct advice *a, const char *reason, const char *name, const char *rest)
{
    if (a->count == MAX_COMMANDS) return;
    a->reasons[a->count] = reason;
    a->commands[a->count++] = answer_command(a->call, name, a->facts->session->id, rest);
}

static bool has_lost(const struct run_facts *facts)
{
    return facts->leaks && facts->leaks->n_lost_stacks;
}

static uint64_t kept_bytes(const struct run_facts *facts)
{
    const Heapwire__LeakTotals *heap = run_facts_judged(facts, "heap");
    return heap ? heap->kept_bytes : 0;
}

/* The most that is unfreed in an allocator of which no snapshot says whether that is lost. */
static uint64_t unjudged_bytes(const struct run_facts *facts)
{
    uint64_t most = 0;
    for (size_t i = 0; i < facts->session->n_allocators; i++) {
        const Heapwire__AllocatorSummary *a = facts->session->allocators[i];
        if (run_facts_is_memory(a) && !run_facts_judged(facts, a->allocator)) most = max_u64(most, a->unfreed_bytes);
    }
    return most;
}

static bool dwarfs(uint64_t resident_bytes, uint64_t heap_bytes)
{
    return resident_bytes / 2 > heap_bytes && resident_bytes - heap_bytes > NOTABLE_BYTES;
}

static void choose(struct advice *a)
{
    const struct run_facts *facts = a->facts;
    const Heapwire__AllocatorSummary *peak = facts->main_allocator;
    uint64_t peak_bytes = peak ? peak->peak_bytes : 0;
    if (has_lost(facts)) add(a, "What is lost:", "leaks", "");
    if (facts->session->failed_allocation_count) add(a, "What failed:", "info", "");
    if (facts->snapshot && dwarfs(facts->snapshot->resident_bytes, kept_bytes(facts)))
        add(a, "What else is resident:", "footprint", "");
    uint64_t unfreed_bytes = unjudged_bytes(facts);
    if (unfreed_bytes > kept_bytes(facts)) add(a, "What is unfreed:", "unfreed", "");
    if (unfreed_bytes > max_u64(kept_bytes(facts), peak_bytes / 4)) {
        add(a, "When it was made:", "counters", "");
        add(a, "The stack tree:", "tree", "");
        return;
    }
    if (kept_bytes(facts) > peak_bytes / 10) add(a, "What keeps memory:", "holders", "");
    if (peak)
        add(a, "Who held the peak:", "tree",
            invocation_keep(a->call, memory_format(" --allocator %s --at peak", peak->allocator)));
    if (dwarfs(facts->resident_peak_bytes, peak_bytes + (peak ? peak->peak_bytes_error : 0)))
        add(a, "When the process grew:", "counters", "");
    if (!a->count) add(a, "What it holds:", "info", "");
}

void run_advice_print(struct invocation *call, const struct run_facts *facts)
{
    struct advice a = {.call = call, .facts = facts};
    choose(&a);
    size_t width = 0;
    for (size_t i = 0; i < a.count; i++) width = max_u64(width, strlen(a.reasons[i]));
    for (size_t i = 0; i < a.count; i++)
        answer_print_next(&call->log, invocation_keep(call, memory_format("%-*s", (int)width, a.reasons[i])),
                          a.commands[i]);
}
