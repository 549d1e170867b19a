// Written against PIX's two calls alone.
#include <pix3.h>

__attribute__((noinline)) void *PoolAllocate(USHORT id, size_t size)
{
    static char pool[4096];
    const UINT64 metadata = 42;
    PIXRecordMemoryAllocationEvent(id, pool, size, metadata);
    return pool;
}

int main()
{
    void *block = PoolAllocate(3, 256);
    PIXRecordMemoryFreeEvent(3, block, 64, 43);
    return 0;
}
