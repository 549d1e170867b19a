/* Uses the C API. It is linked in each way, and also built with HEAPWIRE_DISABLE. */
#include <errno.h>
#include <heapwire.h>

#include "tests/agent/titles/title.h"

static void free_last(void)
{
    heapwire_free(9, (void *)0x900, 0, 0);
}

__attribute__((constructor)) static void name_early(void)
{
    heapwire_name_allocator(7, "pool");
}

static int played;

__attribute__((destructor)) static void at_the_end(void)
{
    if (played) free_last();
}

KEEP_FRAME static void calls(char **unused)
{
    (void)unused;
    static char long_name[5000];
    memset(long_name, 'n', sizeof long_name - 1);
    errno = EDOM;
    heapwire_frame();
    heapwire_alloc(7, (void *)0x1000, 100, 0xfedcba9876543210U);
    heapwire_alloc(65535, NULL, 3, 0);
    heapwire_mark("level \"1\"\n");
    heapwire_free(7, (void *)0x1011, 20, 5);
    heapwire_alloc(9, (void *)(UINTPTR_MAX - 8), SIZE_MAX, 0);
    heapwire_frame();
    heapwire_free_all(65535);
    heapwire_name_allocator(65535, "first");
    heapwire_name_allocator(65535, "gpu");
    heapwire_mark(long_name);
    heapwire_mark(NULL);
    churn(7900, 1);
    REQUIRE(errno == EDOM);
    played = 1;
}

/* Prints what heapwire_start() returns for the arguments, twice. */
static void start(char **arguments)
{
    heapwire_alloc(7, (void *)0x10, 1, 0);
    int first = heapwire_start((const char *const *)arguments);
    printf("%d %d\n", first, heapwire_start((const char *const *)arguments));
    calls(NULL);
}

/* For each number on stdin, plays a frame with that many allocations and frees of each kind, and says so. A
 * negative number is the size of an allocation that fails. */
static void obey(char **unused)
{
    (void)unused;
    void *held = NULL;
    for (long count; scanf("%ld", &count) == 1;) {
        heapwire_frame();
        free(held);
        held = keep(malloc(7902));
        heapwire_alloc(7, (void *)0x10, 1, 0);
        churn(7901, count);
        if (count < 0) {
            heapwire_push_tag("starved");
            heapwire_alloc_failed(7, (size_t)-count);
            heapwire_pop_tag();
        }
        printf("done\n");
        fflush(stdout);
    }
}

#if HEAPWIRE_VERSION_NUMBER < 100
#error "The version must be a number that #if can compare, and 0.1.0 was the first."
#endif

static void version(char **unused)
{
    (void)unused;
    printf("%d.%d.%d %d\n", HEAPWIRE_VERSION_MAJOR, HEAPWIRE_VERSION_MINOR, HEAPWIRE_VERSION_PATCH,
           HEAPWIRE_VERSION_NUMBER);
}

PLAY_SCENES(SCENE(calls), SCENE(start), SCENE(obey), SCENE(version))
