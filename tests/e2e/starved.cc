// Runs out of memory, for test_out_of_memory.py. Blocks and failures are told apart by their sizes.
#include <errno.h>
#include <fcntl.h>
#include <heapwire.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <new>

#include "tests/agent/titles/title.h"

static const size_t HUGE_BYTES = size_t{1} << 60, MIB = 1 << 20, PAGE_BYTES = 64 << 10;
static const int ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS, WRITABLE = PROT_READ | PROT_WRITE;

static size_t hidden(size_t value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

static size_t huge(size_t number)
{
    return hidden(HUGE_BYTES + number * PAGE_BYTES);
}

// `field` is a line of /proc/self/status.
static void limit_to_more(int resource, const char *field, size_t more_bytes)
{
    static char status[16 << 10];
    int file = open("/proc/self/status", O_RDONLY);
    REQUIRE(read(file, status, sizeof status - 1) > 0 && close(file) == 0);
    rlim_t size_bytes = strtoull(strstr(status, field) + strlen(field), nullptr, 10) * 1024 + more_bytes;
    rlimit limit = {size_bytes, size_bytes};
    REQUIRE(setrlimit(static_cast<decltype(RLIMIT_AS)>(resource), &limit) == 0);
}

#define REFUSED(call, result) (errno = 0, REQUIRE(keep(call) == (result) && errno == ENOMEM))

static KEEP_FRAME void every_call(char **)
{
    void *block = keep(malloc(7001)), *aligned;
    REFUSED(malloc(huge(1)), nullptr);
    REFUSED(calloc(2, huge(2) / 2), nullptr);
    REFUSED(realloc(keep(block), huge(3)), nullptr);
    REFUSED(realloc(keep(nullptr), huge(4)), nullptr);
    REFUSED(reallocarray(keep(block), 2, huge(5) / 2), nullptr);
    REFUSED(memalign(64, huge(6)), nullptr);
    REFUSED(aligned_alloc(64, huge(7)), nullptr);
    REFUSED(valloc(huge(8)), nullptr);
    REFUSED(pvalloc(huge(9)), nullptr);
    REQUIRE(posix_memalign(&aligned, 64, huge(10)) == ENOMEM);
    REQUIRE(!keep(operator new(huge(11), std::nothrow)));
    try {
        REQUIRE(!keep(operator new[](huge(12), std::align_val_t{64})));
    } catch (const std::bad_alloc &) {
    }
    REFUSED(calloc(huge(0), huge(0)), nullptr);
    REFUSED(reallocarray(keep(block), huge(0), huge(0)), nullptr);
    heapwire_alloc_failed(7, huge(13));

    int file = open("/proc/self/exe", O_RDONLY);
    REFUSED(mmap(nullptr, huge(14), WRITABLE, ANONYMOUS, -1, 0), MAP_FAILED);
    REFUSED(mmap(nullptr, huge(15), PROT_NONE, ANONYMOUS, -1, 0), MAP_FAILED);
    REFUSED(mmap(nullptr, huge(16), PROT_READ, MAP_PRIVATE, file, 0), MAP_FAILED);
    void *pages = mmap(nullptr, PAGE_BYTES, WRITABLE, ANONYMOUS, -1, 0);
    void *reservation = mmap(nullptr, 1024 * MIB, PROT_NONE, ANONYMOUS, -1, 0);
    limit_to_more(RLIMIT_DATA, "VmData:", 64 * MIB);
    REFUSED(mremap(pages, PAGE_BYTES, 512 * MIB, MREMAP_MAYMOVE), MAP_FAILED);
    REQUIRE(mprotect(reservation, 1024 * MIB, WRITABLE) < 0 && errno == ENOMEM);

    // None of these is for want of memory.
    REFUSED(mremap(reservation, PAGE_BYTES, 2 * PAGE_BYTES, 0), MAP_FAILED);
    REQUIRE(munmap(pages, PAGE_BYTES) == 0 && mprotect(pages, PAGE_BYTES, WRITABLE) < 0 && errno == ENOMEM);
    REQUIRE(mmap(nullptr, PAGE_BYTES, PROT_READ, MAP_PRIVATE, -1, 0) == MAP_FAILED);
    REQUIRE(posix_memalign(&aligned, 3, 100) == EINVAL);
    REQUIRE(!keep(memalign(hidden(SIZE_MAX), 100)) && errno == EINVAL);
    REQUIRE(!keep(realloc(keep(malloc(10)), hidden(0)))); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
}

static void new_handler(char **)
{
    static int call_count;
    std::set_new_handler([] {
        if (++call_count == 3) throw std::bad_alloc();
    });
    REQUIRE(!keep(operator new(huge(1), std::nothrow)) && call_count == 3);
}

static KEEP_FRAME void *load_texture(size_t size_bytes)
{
    return keep(malloc(size_bytes));
}

static pthread_barrier_t full;

static KEEP_FRAME void *latecomer(void *)
{
    pthread_barrier_wait(&full);
    heapwire_push_tag("late");
    return load_texture(7 * MIB);
}

// Prints how many blocks it got. Then it goes on, with no memory left for the agent either.
static KEEP_FRAME void exhaust(char **)
{
    pthread_barrier_init(&full, nullptr, 2);
    pthread_t thread = start_thread(latecomer, nullptr);
    void *spare = keep(malloc(64));
    printf("blocks ");
    limit_to_more(RLIMIT_AS, "VmSize:", 64 * MIB);
    long count = 0;
    while (load_texture(MIB)) count++;
    while (mmap(nullptr, 4096, PROT_NONE, ANONYMOUS, -1, 0) != MAP_FAILED) continue;
    printf("%ld\n", count);
    fflush(stdout);

    free(spare);
    churn(64, 400000);
    pthread_barrier_wait(&full);
    pthread_join(thread, nullptr);
    abort();
}

static KEEP_FRAME void retry(char **)
{
    heapwire_alloc(7, nullptr, 100, 0);
    for (size_t i = 0; i < 100000; i++) heapwire_alloc_failed(7, 1000 + i);
    heapwire_alloc(7, reinterpret_cast<void *>(4096), 11, 0);
    load_texture(huge(1));
    heapwire_free_all(7);
}

// No hook sees the pages of a static array. It holds them until it reads a line.
static void unseen(char **)
{
    static char pages[64 << 20];
    keep(memset(pages, 1, sizeof pages));
    getchar();
}

PLAY_SCENES(SCENE(every_call), SCENE(new_handler), SCENE(exhaust), SCENE(retry), SCENE(unseen))
