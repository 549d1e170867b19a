/* The malloc family, the page calls, and allocations at the edges of a title's life. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>

#include "tests/agent/titles/title.h"

static volatile size_t too_much = SIZE_MAX / 2, nothing = 0;

KEEP_FRAME static void family(char **unused)
{
    (void)unused;
    static char text[7009];
    memset(text, 'x', sizeof text - 1);
    void *aligned;
    errno = EDOM;
    free(keep(malloc(7001)));
    free(keep(calloc(2, 3501)));
    free(keep(memalign(64, 7003)));
    REQUIRE(posix_memalign(&aligned, 256, 7004) == 0 && (uintptr_t)aligned % 256 == 0);
    free(aligned);
    free(keep(valloc(7005)));
    free(keep(aligned_alloc(32, 7008)));
    free(keep(strdup(text)));
    void *block = keep(realloc(keep(NULL), 7010));
    block = keep(realloc(block, 7011));
    block = keep(reallocarray(block, 4, 1753));
    REQUIRE(errno == EDOM);

    REQUIRE(!keep(malloc(too_much)) && errno == ENOMEM);
    REQUIRE(!keep(realloc(keep(block), too_much)));
    REQUIRE(!keep(reallocarray(keep(block), too_much, 4)));
    REQUIRE(posix_memalign(&aligned, 3, 7013) == EINVAL);
    free(keep(NULL));
    free(block);
    keep(NULL);
}

static void glibc_only(char **unused)
{
    (void)unused;
    free(keep(pvalloc(7020)));
    REQUIRE(!keep(realloc(keep(malloc(7021)), nothing)));
    keep(malloc(nothing));
}

static void *blocks[2];

static void free_at_exit(void)
{
    free(blocks[0]);
    keep(malloc(7033));
}

static void free_at_thread_exit(void *block)
{
    free(block);
    keep(malloc(7034));
}

__attribute__((destructor)) static void free_in_destructor(void)
{
    if (blocks[1]) keep(malloc(7035));
    free(blocks[1]);
}

static void *set_thread_data(void *key)
{
    pthread_setspecific(*(pthread_key_t *)key, keep(malloc(7032)));
    return NULL;
}

static void edges(char **unused)
{
    (void)unused;
    blocks[0] = malloc(7030);
    blocks[1] = malloc(7031);
    atexit(free_at_exit);
    pthread_key_t key;
    pthread_key_create(&key, free_at_thread_exit);
    pthread_join(start_thread(set_thread_data, &key), NULL);
}

static void idle(char **unused)
{
    (void)unused;
}

/* Makes the allocator map pages inside malloc and realloc. */
KEEP_FRAME static void huge(char **unused)
{
    (void)unused;
    free(keep(realloc(keep(malloc(40000001)), 300000001)));
    keep(NULL);
}

KEEP_FRAME static void pages(char **arguments)
{
    const size_t page = (size_t)getpagesize();
    errno = EDOM;
    char *base = mmap(NULL, 16 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(base, 8 * page, PROT_READ | PROT_WRITE) == 0);
    REQUIRE(madvise(base + 6 * page, 2 * page, MADV_DONTNEED) == 0);
    REQUIRE(mprotect(base + 6 * page, 2 * page, PROT_NONE) == 0);
    REQUIRE(munmap(base + 12 * page, 4 * page) == 0);
    char *moved = mremap(base, 2 * page, 3 * page, MREMAP_MAYMOVE | MREMAP_FIXED, base + 12 * page);
    REQUIRE(moved == base + 12 * page && errno == EDOM);

    REQUIRE(munmap(base + 1, page) < 0 && errno == EINVAL);
    REQUIRE(mmap(NULL, page, PROT_READ, MAP_PRIVATE, -1, 0) == MAP_FAILED && errno == EBADF);
    REQUIRE(mremap(base + 1, page, page, 0) == MAP_FAILED && errno == EINVAL);
    REQUIRE(mprotect(base, page, PROT_READ) < 0 && errno == ENOMEM);

    /* Last, since it may land on the pages that mremap left. */
    REQUIRE(mmap64(NULL, 5 * page, PROT_READ, MAP_PRIVATE, open(arguments[0], O_RDONLY), 0) != MAP_FAILED);
}

KEEP_FRAME static void recurse(long depth)
{
    if (depth) recurse(depth - 1);
    if (!depth) keep(malloc(7040));
    keep(NULL);
}

static void deep(char **arguments)
{
    recurse(atol(arguments[0]));
}

PLAY_SCENES(SCENE(family), SCENE(glibc_only), SCENE(edges), SCENE(idle), SCENE(huge), SCENE(pages), SCENE(deep))
