// pix.cpp: a title that knows only PIX. Of two blocks in its pool, the one of 300 bytes stays.
#include <pix3.h>

#include <cstdio>

class TitleAllocator
{
  public:
    void *Allocate(size_t size, UINT64 metadata)
    {
        void *block = m_pool + m_used;
        m_used += size;
        PIXRecordMemoryAllocationEvent(Id, block, size, metadata);
        return block;
    }

    void Free(void *block, size_t size, UINT64 metadata)
    {
        m_freed += size;
        PIXRecordMemoryFreeEvent(Id, block, size, metadata);
    }

    size_t Live() const
    {
        return m_used - m_freed;
    }

  private:
    static const USHORT Id = 7;
    char m_pool[400];
    size_t m_used = 0, m_freed = 0;
};

int main()
{
    static TitleAllocator allocator;
    void *first = allocator.Allocate(100, 1);
    allocator.Allocate(300, 2);
    allocator.Free(first, 100, 1);
    std::printf("%zu\n", allocator.Live());
}
