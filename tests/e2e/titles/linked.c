/* linked.c: a title that uses the installed C API. Of two blocks in its pool, the one of 300 bytes stays. */
#include <heapwire.h>

static char pool[400];

int main(void)
{
    heapwire_name_allocator(7, "Pool");
    heapwire_alloc(7, pool, 100, 1);
    heapwire_alloc(7, pool + 100, 300, 2);
    heapwire_free(7, pool, 100, 1);
    return 0;
}
