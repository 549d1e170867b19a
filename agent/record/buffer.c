#include "agent/record/buffer.h"

#include "agent/base/clock.h"
#include "agent/base/emergency.h"

_Static_assert(sizeof(struct lane_chunk) == CHUNK_BYTES, "a chunk is whole pages");

#define MAX_WAIT_NS (2 * NS_PER_S)

enum {
    /* Half a megabyte is still in the cache when the sender reads it, and makes the wake's cost negligible. */
    WAKE_CHUNKS = 16,
    /* Past the limit, for marks and for signal handlers, which must not wait. */
    OVERDRAFT_CHUNKS = 64,
    /* How much further the buffer grows once the OS has refused it memory. */
    EMERGENCY_CHUNKS = 32,
    /* The list of spares is named by its first chunk's page and a count of changes, so that a stale swap fails. */
    PAGE_BITS = 12,
    CHANGE_BITS = 24,
};

static struct {
    atomic_uint limit_chunks;
    unsigned wake_chunks;
    bool drop_when_full;
    _Atomic uint64_t spares; /* Last in, first out: the warmest comes first. */
    atomic_uint filled_chunks;
    atomic_uint sender_bell;
    atomic_uint drained_count; /* How often it has drained while threads waited. */
    atomic_bool has_waiters, dropping;
    bool is_forced;

    _Alignas(64) _Atomic uint64_t lost_count;
    _Atomic uint64_t lost_from_os_ns, lost_to_os_ns;
    /* Why events are being lost. Taking a loss leaves it as it is, since the next one may have given its cause already.
     */
    atomic_bool lost_to_memory;
    atomic_bool is_cramped; /* The limit was lowered for want of memory. */
    uint64_t last_from_os_ns;
} buffer;

void buffer_init(uint64_t limit_bytes, bool drop_when_full)
{
    buffer.limit_chunks = (unsigned)(limit_bytes / CHUNK_BYTES);
    buffer.wake_chunks = buffer.limit_chunks / 2 < WAKE_CHUNKS ? buffer.limit_chunks / 2 : WAKE_CHUNKS;
    buffer.drop_when_full = drop_when_full;
    atomic_store(&buffer.filled_chunks, 0);
    atomic_store(&buffer.dropping, false);
    atomic_store(&buffer.is_cramped, false);
    atomic_store(&buffer.lost_to_memory, false);
    buffer.is_forced = false;
    atomic_store(&buffer.sender_bell, 0);
    struct loss inherited;
    buffer_take_loss(&inherited);
}

static uint64_t changed(uint64_t spares, uint64_t first_page)
{
    return first_page << CHANGE_BITS | ((spares + 1) & ((1U << CHANGE_BITS) - 1));
}

struct lane_chunk *buffer_first_chunk(void)
{
    uint64_t spares = atomic_load(&buffer.spares);
    while (spares >> CHANGE_BITS) {
        struct lane_chunk *chunk = (struct lane_chunk *)(uintptr_t)(spares >> CHANGE_BITS << PAGE_BITS);
        uint64_t rest = changed(spares, atomic_load_explicit(&chunk->next_spare, memory_order_relaxed));
        if (atomic_compare_exchange_weak(&buffer.spares, &spares, rest)) return chunk;
    }
    struct lane_chunk *chunk = platform_map(2 * sizeof *chunk); /* One alone would waste half of a 64 KiB page. */
    if (!chunk) buffer_blame_memory();
    if (chunk) buffer_keep_spare(chunk + 1);
    /* Once the OS has no memory left, threads wait for the chunks that there are. Otherwise the emergency pages would
     * run out, and events be lost. */
    unsigned limit_chunks = atomic_load(&buffer.filled_chunks) + EMERGENCY_CHUNKS;
    if (emergency_holds(chunk) && limit_chunks < buffer.limit_chunks) {
        buffer.limit_chunks = limit_chunks;
        buffer.is_cramped = true;
    }
    return chunk;
}

static void blame_limit(void)
{
    atomic_store(&buffer.lost_to_memory, buffer.is_cramped);
}

static void begin_dropping(void)
{
    blame_limit();
    atomic_store(&buffer.dropping, true);
}

struct lane_chunk *buffer_next_chunk(void)
{
    if (atomic_load(&buffer.filled_chunks) >= buffer.limit_chunks + OVERDRAFT_CHUNKS) {
        blame_limit();
        return NULL;
    }
    struct lane_chunk *chunk = buffer_first_chunk();
    if (chunk && atomic_fetch_add(&buffer.filled_chunks, 1) + 1 == buffer.wake_chunks) buffer_wake_sender();
    return chunk;
}

void buffer_keep_spare(struct lane_chunk *chunk)
{
    uint64_t spares = atomic_load(&buffer.spares);
    do {
        atomic_store_explicit(&chunk->next_spare, spares >> CHANGE_BITS, memory_order_relaxed);
    } while (!atomic_compare_exchange_weak(&buffer.spares, &spares, changed(spares, (uintptr_t)chunk >> PAGE_BITS)));
}

static void give_back(struct lane_chunk *filled)
{
    buffer_keep_spare(filled);
    unsigned count = atomic_load(&buffer.filled_chunks); /* It can be 0 after buffer_grow(). */
    while (count && !atomic_compare_exchange_weak(&buffer.filled_chunks, &count, count - 1)) continue;
}

const struct slot *buffer_visible_end(const struct lane *lane, const struct lane_chunk *chunk)
{
    bool is_last = (uintptr_t)lane->visible - (uintptr_t)chunk->slots <= sizeof chunk->slots;
    return is_last ? lane->visible : chunk->end;
}

const struct slot *buffer_next_span(struct lane *lane)
{
    const struct slot *end = buffer_visible_end(lane, lane->read_chunk);
    while (lane->read == end && end != lane->visible) {
        struct lane_chunk *done = lane->read_chunk;
        lane->read_chunk = done->next;
        lane->read = done->next->slots;
        give_back(done);
        end = buffer_visible_end(lane, lane->read_chunk);
    }
    return end;
}

void buffer_grow(void)
{
    atomic_store(&buffer.filled_chunks, 0);
}

uint64_t buffer_wait_for_room(void)
{
    unsigned drained_count = atomic_load(&buffer.drained_count);
    if (atomic_load(&buffer.filled_chunks) < buffer.limit_chunks) return 0;
    platform_launch(); /* A library's constructor can fill the buffer before the agent's own has run. */
    if (atomic_load(&buffer.filled_chunks) < buffer.limit_chunks) return 0;
    if (buffer.drop_when_full || !platform_is_own_process()) {
        begin_dropping();
        return 0;
    }

    /* Counted in slices, so that time for which the whole process stood in a debugger is not held against the link. */
    enum { SLICES = 20 };
    uint64_t start_ns = platform_now_ns(), patience_ns = MAX_WAIT_NS, slice_ns = MAX_WAIT_NS / SLICES;
    atomic_store(&buffer.has_waiters, true);
    buffer_wake_sender();
    while (atomic_load(&buffer.drained_count) == drained_count && !buffer_is_dropping()) {
        uint64_t before_ns = platform_now_ns();
        platform_wait(&buffer.drained_count, drained_count, slice_ns);
        uint64_t slept_ns = platform_now_ns() - before_ns;
        if (slept_ns > 2 * slice_ns) slept_ns = slice_ns;
        if (slept_ns < patience_ns) {
            patience_ns -= slept_ns;
        } else if (atomic_load(&buffer.drained_count) == drained_count) {
            begin_dropping();
            platform_wake(&buffer.drained_count);
        }
    }
    return platform_now_ns() - start_ns;
}

bool buffer_is_dropping(void)
{
    return atomic_load_explicit(&buffer.dropping, memory_order_relaxed);
}

void buffer_force_dropping(bool is_forced)
{
    bool begins = is_forced && !buffer.is_forced;
    buffer.is_forced = is_forced;
    if (!begins) return;
    begin_dropping();
    platform_wake(&buffer.drained_count);
}

bool buffer_has_plenty(void)
{
    return atomic_load(&buffer.filled_chunks) >= buffer.wake_chunks;
}

void buffer_let_threads_on(void)
{
    if (buffer.is_forced || atomic_load(&buffer.filled_chunks) > buffer.limit_chunks / 2) return;
    if (buffer_is_dropping()) atomic_store(&buffer.dropping, false);
    if (!atomic_exchange(&buffer.has_waiters, false)) return;
    atomic_fetch_add(&buffer.drained_count, 1);
    platform_wake(&buffer.drained_count);
}

void buffer_lose(unsigned event_count)
{
    uint64_t now_ns = platform_now_ns(), none = 0;
    if (!atomic_load(&buffer.lost_from_os_ns)) atomic_compare_exchange_strong(&buffer.lost_from_os_ns, &none, now_ns);
    uint64_t to_ns = atomic_load(&buffer.lost_to_os_ns);
    while (to_ns < now_ns && !atomic_compare_exchange_weak(&buffer.lost_to_os_ns, &to_ns, now_ns)) continue;
    atomic_fetch_add(&buffer.lost_count, event_count);
}

void buffer_blame_memory(void)
{
    atomic_store(&buffer.lost_to_memory, true);
}

bool buffer_take_loss(struct loss *out)
{
    if (!atomic_load(&buffer.lost_count) && !atomic_load(&buffer.lost_from_os_ns)) return false;
    out->event_count = atomic_exchange(&buffer.lost_count, 0);
    out->out_of_memory = atomic_load(&buffer.lost_to_memory);
    /* A loss that was under way at the last call gave its time then, and its count only now. */
    uint64_t from_ns = atomic_exchange(&buffer.lost_from_os_ns, 0);
    if (from_ns) buffer.last_from_os_ns = from_ns;
    out->from_os_ns = buffer.last_from_os_ns;
    uint64_t to_ns = atomic_load(&buffer.lost_to_os_ns);
    out->to_os_ns = to_ns > out->from_os_ns ? to_ns : out->from_os_ns;
    return true;
}

void buffer_wake_sender(void)
{
    if (!atomic_exchange(&buffer.sender_bell, 1)) platform_wake(&buffer.sender_bell);
}

void buffer_sleep(uint64_t timeout_ns)
{
    /* Chunks that a thread's unfinished call holds back ring no bell, so look again soon. */
    if (buffer_has_plenty()) timeout_ns = NS_PER_MS / 10;
    platform_wait(&buffer.sender_bell, 0, timeout_ns);
    atomic_store(&buffer.sender_bell, 0);
}
