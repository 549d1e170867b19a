/* A title that fails to allocate may go straight on to __fastfail(), as Rust's do, and no hook sees that instruction.
 * So the thread waits until the failure has been sent. */
#include "agent/windows/hooks.h"

#define MAX_WAIT_NS (500 * NS_PER_MS)
#define POLL_NS NS_PER_MS
enum { TIME_SHARE = 100 }; /* One part in this many is all that a title which fails again and again loses. */

static atomic_uint round_count, never;

/* When the waits so far will have been paid for. */
static _Atomic uint64_t paid_os_ns;

void windows_note_round(void)
{
    atomic_fetch_add(&round_count, 1);
}

static bool has_been_read(const struct lane *lane)
{
    for (; lane; lane = atomic_load(&lane->nested))
        if (*(const struct slot *const volatile *)&lane->read != atomic_load(&lane->cursor)) return false;
    return true;
}

static void await_delivery(void)
{
    uint64_t start_ns = platform_now_ns(), paid_ns = atomic_load(&paid_os_ns);
    if (paid_ns < start_ns) paid_ns = start_ns;
    if (paid_ns - start_ns >= MAX_WAIT_NS * TIME_SHARE || !windows_sender_runs()) return;

    /* The round that reads an event also sends it. */
    bool is_read = false;
    unsigned last_round = 0;
    while (record_wants(KIND_ALL) && platform_now_ns() - start_ns < MAX_WAIT_NS) {
        if (is_read && atomic_load(&round_count) != last_round) break;
        if (!is_read && (is_read = has_been_read(platform_local()->lane))) last_round = atomic_load(&round_count);
        buffer_wake_sender();
        platform_wait(&never, 0, POLL_NS);
    }
    atomic_store(&paid_os_ns, paid_ns + (platform_now_ns() - start_ns) * TIME_SHARE);
}

void windows_record_failure(Heapwire__FailedAllocator allocator, uint64_t key, uint64_t size_bytes,
                            const struct caller *caller)
{
    record_failure(allocator, key, size_bytes, caller);
    if (windows_is_starting())
        windows_stand_in(&never, 0);
    else
        await_delivery();
}
