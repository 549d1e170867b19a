#include "agent/windows/sender/failures.h"

#include "agent/send/link.h"
#include "agent/windows/sender/socket.h"
#include "agent/windows/sender/substitute.h"

#define MAX_WAIT_NS (500 * NS_PER_MS)
#define POLL_NS NS_PER_MS
enum { TIME_SHARE = 100 }; /* One part in this many is all that a title which fails again and again loses. */

static atomic_uint never;

/* When the waits so far will have been paid for. */
static _Atomic uint64_t paid_os_ns;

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
    if (paid_ns - start_ns >= MAX_WAIT_NS * TIME_SHARE || !substitute_is_retired()) return;

    /* The round that reads an event also sends it. */
    bool is_read = false;
    unsigned last_round = 0;
    while (record_wants(KIND_ALL) && !link_is_down() && platform_now_ns() - start_ns < MAX_WAIT_NS) {
        if (is_read && link_has_unsent()) last_round = socket_round_count();
        if (is_read && socket_round_count() != last_round) break;
        if (!is_read && (is_read = has_been_read(platform_local()->lane))) last_round = socket_round_count();
        buffer_wake_sender();
        platform_wait(&never, 0, POLL_NS);
    }
    atomic_store(&paid_os_ns, paid_ns + (platform_now_ns() - start_ns) * TIME_SHARE);
}

void windows_deliver_failure(void)
{
    if (substitute_is_at_startup())
        substitute_serve(&never, 0);
    else
        await_delivery();
}

void failures_record(Heapwire__FailedAllocator allocator, uint64_t key, uint64_t size_bytes,
                     const struct caller *caller)
{
    record_failure(allocator, key, size_bytes, caller);
    windows_deliver_failure();
}
