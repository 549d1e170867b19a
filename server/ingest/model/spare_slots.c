#include "server/ingest/model/spare_slots.h"

#include "proto/base/numbers.h"

enum { FIRST_CAPACITY = 64, SURE_CAPACITY = 1 << 14, SLOTS_PER_LIVE_BLOCK = 2, MAX_PROBES = 32, FULL_PROBES = 2 };

static void put(struct spare_slots *s, struct heap_block freed, unsigned probe_count)
{
    size_t at = heap_mix(freed.address);
    struct heap_block *slot = &s->slots[at & (s->capacity - 1)];
    for (unsigned i = 1; i < probe_count && slot->id_and_size && slot->address != freed.address; i++)
        slot = &s->slots[(at + i) & (s->capacity - 1)];
    s->count += !slot->id_and_size;
    *slot = freed;
}

static int grow(struct spare_slots *s, struct heapwire_error *err)
{
    struct spare_slots old = *s;
    size_t capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    struct heap_block *slots = calloc(capacity, sizeof *slots);
    if (!slots) return error_no_memory(err);
    *s = (struct spare_slots){slots, capacity, 0, old.peak_live_count};
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].id_and_size) put(s, old.slots[i], MAX_PROBES);
    free(old.slots);
    return 0;
}

int spare_slots_add(struct spare_slots *s, const struct taken_list *freed, uint64_t next_id, uint64_t live_count,
                    struct heapwire_error *err)
{
    s->peak_live_count = max_u64(s->peak_live_count, live_count + freed->count);
    for (size_t i = 0; i < freed->count; i++) {
        bool is_full = s->count >= s->capacity / 2;
        if (is_full && (s->capacity < SURE_CAPACITY || s->capacity <= SLOTS_PER_LIVE_BLOCK * s->peak_live_count)) {
            TRY(grow(s, err));
            is_full = false;
        }
        const struct taken *t = &freed->items[i];
        put(s, heap_block_make(t->address, min_u64(t->size_bytes, UINT32_MAX), next_id, 0),
            is_full ? FULL_PROBES : MAX_PROBES);
    }
    return 0;
}

/* Each slot keeps its place, since that decides which one is forgotten next. */
void spare_slots_pass(struct spare_slots *s, struct state_stream *state)
{
    STATE_PASS(state, s->peak_live_count);
    size_t capacity = state_bounded(state, s->capacity, UINT32_MAX);
    if (state->reads && capacity && state_check(state, !(capacity & (capacity - 1)))) {
        s->slots = calloc(capacity, sizeof *s->slots);
        s->capacity = s->slots ? capacity : 0;
        if (!s->slots) (void)error_no_memory(&state->failure);
    }
    uint64_t last_address = 0;
    for (size_t i = 0; i < s->capacity && state_is_sound(state); i++) {
        struct heap_block *slot = &s->slots[i];
        if (!STATE_PASS(state, slot->id_and_size)) continue;
        slot->address = state_step(state, slot->address, &last_address);
        STATE_PASS(state, slot->size_low);
        s->count += state->reads;
    }
}
