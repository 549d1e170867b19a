#include "agent/send/memory_samples.h"

#include "agent/base/clock.h"
#include "agent/send/link.h"

#define INTERVAL_NS (100 * NS_PER_MS)

static struct {
    struct platform_memory memory;
    uint64_t time_ns;
    bool is_waiting;
} last;

void memory_samples_take(uint64_t time_ns)
{
    last.time_ns = time_ns;
    last.is_waiting = platform_memory(&last.memory);
}

void memory_samples_send(void)
{
    if (!last.is_waiting) return;
    last.is_waiting = false;
    Heapwire__MemorySample sample = HEAPWIRE__MEMORY_SAMPLE__INIT;
    sample.time_ns = last.time_ns;
    sample.resident_bytes = last.memory.resident_bytes;
    sample.private_bytes = last.memory.private_bytes;
    sample.static_bytes = last.memory.static_bytes;
    LINK_SEND(SAMPLE, sample, &sample);
}

void memory_samples_pump(uint64_t time_ns)
{
    if (time_ns / INTERVAL_NS == last.time_ns / INTERVAL_NS) return;
    memory_samples_take(time_ns);
    memory_samples_send();
}
