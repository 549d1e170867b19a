#include "agent/send/tls_memory.h"

#include "agent/platform.h"
#include "proto/tls/tls_client.h"

/* The key exchange takes and frees thousands of small numbers. The few large blocks last as long as the connection. */
enum { REGION_BYTES = 256 << 10, STEP_BYTES = 16, REUSED_STEPS = 64 };

struct header {
    _Alignas(STEP_BYTES) struct header *next_free;
    size_t steps;
};

static struct {
    uint8_t *region;
    size_t used_bytes;
    struct header *free_by_steps[REUSED_STEPS];
} memory;

void tls_memory_reset(void)
{
    if (memory.region) memset(memory.region, 0, memory.used_bytes);
    memory.used_bytes = 0;
    memset(memory.free_by_steps, 0, sizeof memory.free_by_steps);
}

void *tls_calloc(size_t count, size_t size_bytes)
{
    if (size_bytes && count > REGION_BYTES / size_bytes) return NULL;
    size_t steps = (count * size_bytes + STEP_BYTES - 1) / STEP_BYTES;
    struct header *block = steps < REUSED_STEPS ? memory.free_by_steps[steps] : NULL;
    if (block) {
        memory.free_by_steps[steps] = block->next_free;
        return memset(block + 1, 0, steps * STEP_BYTES);
    }
    size_t total_bytes = sizeof *block + steps * STEP_BYTES;
    if (!memory.region) memory.region = platform_map(REGION_BYTES);
    if (!memory.region || total_bytes > REGION_BYTES - memory.used_bytes) return NULL;
    block = (struct header *)(memory.region + memory.used_bytes);
    memory.used_bytes += total_bytes;
    block->steps = steps;
    return block + 1;
}

void tls_free(void *block)
{
    if (!block) return;
    struct header *header = (struct header *)block - 1;
    if (header->steps >= REUSED_STEPS) return;
    header->next_free = memory.free_by_steps[header->steps];
    memory.free_by_steps[header->steps] = header;
}
