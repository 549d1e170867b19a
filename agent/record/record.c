#include "agent/record/record.h"

#include <string.h>

#include "agent/record/sampler.h"

/* A signal handler that leaves a hook by longjmp leaves its lane busy for good, so there must be a limit. */
enum { MAX_LANES = 16 };

static atomic_uint first_kinds = KIND_ALL | SAMPLER_UNPREPARED;
atomic_uint *record_kinds = &first_kinds;
bool record_free_stacks = true, record_free_sizes;

atomic_uint record_gate;

static _Atomic uint64_t game_frame_count;

void record_switch(unsigned kinds)
{
    if (kinds) atomic_store(&game_frame_count, 0);
    atomic_store(record_kinds, kinds ? kinds | sampler_number() : 0);
}

static struct lane *take_lane(unsigned kinds)
{
    platform_prepare();
    if (!record_wants(kinds)) return NULL;
    atomic_thread_fence(memory_order_acquire); /* Another thread may only just have set everything up. */
    if (!platform_local()->lane && !threads_attach()) return NULL;
    struct lane *lane = platform_local()->lane;
    for (int depth = 1; lane && lane->busy; depth++) lane = depth < MAX_LANES ? threads_nested_lane(lane) : NULL;
    if (!lane) return NULL;
    lane->busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    stack_set_tag(lane->stacks, platform_local()->tag); /* A push tells only the first lane, once there is one. */
    return lane;
}

static bool has_room(const struct lane *lane, unsigned slot_count)
{
    return lane->chunk->slots + CHUNK_SLOTS - atomic_load_explicit(&lane->cursor, memory_order_relaxed) >= slot_count;
}

static bool next_chunk(struct lane *lane)
{
    struct lane_chunk *chunk = buffer_next_chunk();
    if (!chunk) return false;
    lane->chunk->end = atomic_load_explicit(&lane->cursor, memory_order_relaxed);
    lane->chunk->next = chunk;
    lane->chunk = chunk;
    lane->limit = chunk->slots; /* So that the next event asks whether it is to be dropped. */
    atomic_store_explicit(&lane->cursor, chunk->slots, memory_order_release);
    stamp_renew_claim(lane);
    return true;
}

static bool make_room(struct lane *lane, unsigned slot_count)
{
    if (buffer_is_dropping()) return false;
    if (!has_room(lane, slot_count)) {
        /* A nested call must not wait for the sender, which the call around it may be holding up. */
        uint64_t waited_ns = lane == platform_local()->lane ? buffer_wait_for_room() : 0;
        if ((buffer_is_dropping() && !waited_ns) || !next_chunk(lane)) return false;
        if (waited_ns) buffer_put(lane, stamp_take(lane), (struct event){.kind = EVENT(WAIT), .size_bytes = waited_ns});
        if (buffer_is_dropping()) return false;
    }
    lane->limit = lane->chunk->slots + CHUNK_SLOTS;
    return true;
}

struct lane *record_open_slowly(unsigned kinds, unsigned slot_count)
{
    struct lane *lane = take_lane(kinds);
    if (!lane || make_room(lane, slot_count)) return lane;
    record_close(lane);
    return NULL;
}

void record_lose(unsigned kinds, unsigned event_count)
{
    if (record_wants(kinds)) buffer_lose(event_count);
}

static struct lane *open_even_when_dropping(unsigned slot_count)
{
    struct lane *lane = take_lane(KIND_ALL);
    if (lane && !has_room(lane, slot_count)) {
        /* A title that records nothing else must still be held to the buffer's limit. */
        bool made = !platform_local()->is_agent && make_room(lane, slot_count);
        if (!made && !has_room(lane, slot_count) && !next_chunk(lane)) {
            record_close(lane);
            lane = NULL;
        }
    }
    if (!lane) record_lose(KIND_ALL, 0);
    return lane;
}

void record_failure(Heapwire__FailedAllocator allocator, uint64_t key, uint64_t size_bytes, const struct caller *caller)
{
    struct platform_local *local = platform_local();
    bool was_failing = local->is_failing;
    local->is_failing = true;
    struct lane *lane = open_even_when_dropping(2);
    if (lane) {
        struct event event = {EVENT(ALLOC_FAILED), record_stack(lane, *caller), 0, size_bytes, 2, {allocator, key}};
        buffer_put(lane, stamp_take(lane), event);
        record_close(lane);
    }
    local->is_failing = was_failing;
}

void record_mark(const char *name, size_t size_bytes)
{
    if (size_bytes > WIRE_MAX_NAME_BYTES) size_bytes = WIRE_MAX_NAME_BYTES;
    unsigned more = (unsigned)(size_bytes + SLOT_PAYLOAD_BYTES - 1) / SLOT_PAYLOAD_BYTES;
    struct lane *lane = open_even_when_dropping(1 + more);
    if (!lane) return;

    uint64_t ticks = stamp_take(lane);
    struct slot *slot = atomic_load_explicit(&lane->cursor, memory_order_relaxed);
    *slot++ = (struct slot){.ticks = ticks, .size_bytes = size_bytes, .kind = EVENT(MARK), .more = (uint16_t)more};
    for (size_t done = 0; done < size_bytes; done += SLOT_PAYLOAD_BYTES, slot++) {
        slot->ticks = ticks;
        memcpy(slot->text, name + done,
               size_bytes - done < SLOT_PAYLOAD_BYTES ? size_bytes - done : SLOT_PAYLOAD_BYTES);
    }
    atomic_store_explicit(&lane->cursor, slot, memory_order_release);
    record_close(lane);
}

void record_game_frame(void)
{
    struct lane *lane = open_even_when_dropping(1);
    uint64_t number = atomic_fetch_add(&game_frame_count, 1);
    if (!lane) return;
    buffer_put(lane, stamp_take(lane), (struct event){.kind = EVENT(FRAME), .size_bytes = number});
    record_close(lane);
}

void record_close_gate(bool is_closed)
{
    if (atomic_exchange(&record_gate, is_closed) && !is_closed) platform_wake(&record_gate);
}

/* The call around a nested one may have a hold itself. */
void record_wait_at_gate(const struct lane *lane)
{
    if (lane == platform_local()->lane) platform_wait(&record_gate, true, NS_PER_S);
}

void record_abandon_holds(void)
{
    for (struct lane *lane = platform_local()->lane; lane; lane = atomic_load(&lane->nested))
        atomic_store(&lane->hold_ticks, 0);
}
