/* A title that links heapwire.dll. Its arguments, if any, are the settings for heapwire_start(). */
#include <heapwire.h>

#include "tests/kits/windows/agent/title.h"

KEEP_FRAME static void fill_pool(void)
{
    heapwire_push_tag("level");
    for (size_t i = 0; i < 10; i++) heapwire_alloc(7, (void *)(i * 100), 100, i);
    heapwire_pop_tag();
}

int main(int argc, char **argv)
{
    heapwire_name_allocator(7, "pool");
    if (argc > 1 && heapwire_start((const char *const *)argv + 1) != 0) return 1;
    heapwire_frame();
    fill_pool();
    heapwire_mark("filled");
    heapwire_free(7, (void *)250, 200, 0);
    keep(malloc(7001));

    /* Another copy of the agent, under another name. */
    const char *copy = getenv("COPY");
    if (copy) LOOK_UP(load(copy), heapwire_alloc)(8, NULL, 800, 0);
    return 0;
}
