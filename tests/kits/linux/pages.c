/* Gives the page calls sizes that the kernel rounds up, so that the totals depend on the size of a page. */
#include <sys/mman.h>

#include "tests/agent/titles/title.h"

KEEP_FRAME static void use_pages(size_t page)
{
    char *first = mmap(NULL, 3 * page + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(first != MAP_FAILED);
    char *moved = mremap(first, 3 * page + 1, 5 * page + 1, MREMAP_MAYMOVE);
    REQUIRE(moved != MAP_FAILED && munmap(moved, 1) == 0);
}

int main(void)
{
    use_pages((size_t)getpagesize());
    return 0;
}
