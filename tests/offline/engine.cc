// Calls allocators of its own, for --hook to find by their C++ names.
#include <cstddef>

static char space[1 << 16];
static std::size_t used_bytes;

static void *take(std::size_t size_bytes)
{
    used_bytes += size_bytes;
    return space + used_bytes - size_bytes;
}

namespace game {
struct Pool {
    void *Take(std::size_t size_bytes) const { return take(size_bytes); }
    void Give(void *) {}
    void *Either(std::size_t size_bytes) { return take(size_bytes); }
    void *Either(std::size_t size_bytes, int) { return take(size_bytes); }
};
} // namespace game

extern "C" void *plain_take(std::size_t size_bytes)
{
    return take(size_bytes);
}

int main()
{
    game::Pool pool;
    for (int i = 0; i < 10; i++) {
        pool.Take(100);
        pool.Give(pool.Take(30));
        pool.Either(1);
        pool.Either(2, 0);
        plain_take(7);
    }
}
