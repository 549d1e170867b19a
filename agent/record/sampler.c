#include "agent/record/sampler.h"

#include "agent/record/sampled_blocks.h"
#include "agent/stack/table.h"

static struct {
    unsigned number, last_number;
    _Atomic uint64_t interval_bytes;
    _Atomic uint64_t random; /* Gives each thread its seed. */
} sampler = {.last_number = SAMPLER_UNPREPARED};

/* The generator is SplitMix64: this function of a counter that goes up by TABLE_MULTIPLIER. */
static uint64_t mix(uint64_t word)
{
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

static uint64_t next_random(uint64_t *state)
{
    return mix(*state += TABLE_MULTIPLIER);
}

static uint64_t take_seed(void)
{
    return mix(atomic_fetch_add(&sampler.random, TABLE_MULTIPLIER));
}

/* Von Neumann's method, which needs no logarithm. A falling run of uniform numbers that starts at x has an odd length
 * with the probability exp(-x). That accepts x as the fraction, and each refusal adds one to the whole part. Rounding
 * down changes no comparison with a whole number of bytes. */
static uint64_t draw_gap(uint64_t *state)
{
    uint64_t interval_bytes = atomic_load_explicit(&sampler.interval_bytes, memory_order_relaxed);
    for (uint64_t whole_bytes = 0;; whole_bytes += interval_bytes) {
        uint64_t fraction = next_random(state);
        bool is_odd = true;
        for (uint64_t last = fraction, next; (next = next_random(state)) < last; last = next) is_odd = !is_odd;
        uint64_t low = (fraction & UINT32_MAX) * interval_bytes >> 32;
        if (is_odd) return whole_bytes + (((fraction >> 32) * interval_bytes + low) >> 32);
    }
}

_Static_assert(WIRE_MAX_SAMPLE_BYTES <= UINT32_MAX, "draw_gap() multiplies the interval by 32 bits at a time");

static uint64_t gather_entropy(void)
{
    uint64_t entropy = mix(platform_now_ns()) ^ clock_ticks();
    entropy = mix(entropy) ^ (uint64_t)platform_process_key();
    return mix(entropy) ^ (uintptr_t)&entropy;
}

void sampler_begin(uint64_t interval_bytes, uint64_t seed, bool is_forked)
{
    sampler.number = 0;
    if (!interval_bytes) return;
    if (sampler.last_number != SAMPLER_UNPREPARED) sampled_blocks_clear();
    sampler.number = sampler.last_number += SAMPLER_NUMBER_UNIT;
    atomic_store(&sampler.interval_bytes, interval_bytes);
    atomic_store(&sampler.random, mix(mix(seed && !is_forked ? seed : gather_entropy()) + sampler.number));
}

unsigned sampler_number(void)
{
    return sampler.number;
}

static bool has_begun(unsigned mode)
{
    return mode >= SAMPLER_UNPREPARED + SAMPLER_NUMBER_UNIT;
}

/* Returns the mode. */
static unsigned join(void)
{
    struct platform_local *local = platform_local();
    platform_prepare();
    unsigned mode = atomic_load(record_kinds);
    if (!has_begun(mode) || local->sampler.mode == mode || local->heap_state != HEAP_TITLE) return mode;
    local->sampler.random = take_seed();
    local->sampler.gap_bytes = draw_gap(&local->sampler.random);
    atomic_signal_fence(memory_order_seq_cst);
    local->sampler.mode = mode;
    return mode;
}

void sampler_join(void)
{
    join();
}

bool sampler_picks(uint64_t size_bytes)
{
    struct platform_local *local = platform_local();
    unsigned mode = join();
    if (!has_begun(mode)) return mode & KIND_HEAP && mode < SAMPLER_NUMBER_UNIT;
    if (!size_bytes) size_bytes = 1;
    if (local->heap_state != HEAP_TITLE) { /* The call around this one may have looked at the thread's gap. */
        uint64_t random = take_seed();
        return draw_gap(&random) < size_bytes;
    }
    if (sampler_count_down(size_bytes)) return false;
    local->sampler.gap_bytes = draw_gap(&local->sampler.random);
    return true;
}

void sampler_note_loader(void)
{
    if (has_begun(atomic_load(record_kinds))) stack_check_for_unloads();
}
