/* Allocates under tags, for test_tags.py. Blocks are told apart by their sizes. */
#include <fcntl.h>
#include <heapwire.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "tests/agent/titles/title.h"

static KEEP_FRAME void *load_package(size_t size_bytes)
{
    return keep(malloc(size_bytes));
}

static void *stream(void *unused)
{
    load_package(7005);
    heapwire_push_tag("audio");
    load_package(7006);
    return unused;
}

static void assets(char **arguments)
{
    (void)arguments;
    heapwire_push_tag("level1");
    for (int i = 0; i < 3; i++) {
        char name[32];
        snprintf(name, sizeof name, "textures/%d.png", i);
        heapwire_push_tag(name);
        memset(keep(name), 'x', sizeof name);
        for (int k = 0; k < 100; k++) {
            void *block = load_package(1000 * (size_t)(i + 1));
            if (k % 10) free(block);
        }
        heapwire_pop_tag();
    }
    heapwire_alloc(7, NULL, 640, 0);
    keep(mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    heapwire_pop_tag();
    load_package(7001);
}

/* Reads without stdio, which would allocate. */
static long mapped_pages(void)
{
    char text[64] = "";
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    REQUIRE(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return strtol(text, NULL, 10);
}

/* Each thread ends under a tag. They come one after another until the agent maps nothing for one, which shows that it
 * got the record of an earlier one. */
static void threads(char **arguments)
{
    (void)arguments;
    heapwire_push_tag("main");
    bool a_record_was_reused = false;
    for (int i = 0; i < 10000 && !a_record_was_reused; i++) {
        long pages_before = mapped_pages();
        pthread_join(start_thread(stream, NULL), NULL);
        a_record_was_reused = mapped_pages() == pages_before;
    }
    REQUIRE(a_record_was_reused);
    load_package(7004);
}

static void under(const char *name, size_t size_bytes)
{
    heapwire_push_tag(name);
    load_package(size_bytes);
    heapwire_pop_tag();
}

static void odd_names(char **arguments)
{
    (void)arguments;
    under(NULL, 7001);
    heapwire_push_tag("a");
    under(NULL, 7002);
    under("", 7003);
    under("b", 7004);
    load_package(7005);
    heapwire_pop_tag();
    under("/a//b/", 7006);
    under("it's \"\xc3\xa9\" \x1b[2J\xff", 7007);
}

static void too_long(char **arguments)
{
    (void)arguments;
    static char name[2000];
    under(memset(name, 'n', sizeof name - 1), 7001);
}

static void too_deep(char **arguments)
{
    (void)arguments;
    for (int i = 0; i < 100; i++) heapwire_push_tag("d");
    load_package(7001);
    for (int i = 0; i < 98; i++) heapwire_pop_tag();
    load_package(7002);
}

static void extra_pop(char **arguments)
{
    (void)arguments;
    heapwire_pop_tag();
    load_package(7001);
    under("a", 7002);
}

/* Only every thousandth tag is used. */
static void too_many(char **arguments)
{
    (void)arguments;
    for (int i = 0; i < 1050000; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        heapwire_push_tag(name);
        if (i % 1000 == 0) load_package(7001);
        heapwire_pop_tag();
    }
    under("0", 7002);
}

static void *race(void *unused)
{
    for (int i = 0; i < 2000; i++) {
        char name[16];
        snprintf(name, sizeof name, "race/%d", i);
        under(name, 100);
    }
    return unused;
}

static void racing(char **arguments)
{
    (void)arguments;
    pthread_t racers[8];
    for (size_t i = 0; i < COUNT_OF(racers); i++) racers[i] = start_thread(race, NULL);
    for (size_t i = 0; i < COUNT_OF(racers); i++) pthread_join(racers[i], NULL);
}

/* A weak hash confuses names that differ in the last bytes of their words. */
static void alike(char **arguments)
{
    (void)arguments;
    for (int i = 0; i < 26 * 26 * 26; i++) {
        char name[] = "texture?_lo?_ve?";
        name[7] = (char)('a' + i % 26);
        name[11] = (char)('a' + i / 26 % 26);
        name[15] = (char)('a' + i / 26 / 26);
        under(name, 100);
    }
}

static volatile sig_atomic_t signal_count;

static KEEP_FRAME void report_under(const char *name, uint16_t allocator)
{
    /* NOLINTBEGIN(bugprone-signal-handler): that these calls are safe there is what is tested. */
    heapwire_push_tag(name);
    heapwire_alloc(allocator, NULL, 1, 0);
    heapwire_free_all(allocator);
    heapwire_pop_tag();
    /* NOLINTEND(bugprone-signal-handler) */
}

static void on_alarm(int number)
{
    (void)number;
    report_under("handler", 3);
    signal_count++;
}

static void interrupted(char **arguments)
{
    (void)arguments;
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (unsigned i = 0; signal_count < 500; i++) report_under(i % 2 ? "two" : "one", (uint16_t)(1 + i % 2));
    signal(SIGALRM, SIG_IGN);
}

static void forked(char **arguments)
{
    (void)arguments;
    heapwire_push_tag("parent");
    load_package(7001);
    pid_t child = fork();
    if (child == 0) {
        under("child", 7002);
        exit(0);
    }
    REQUIRE(waitpid(child, NULL, 0) == child);
}

/* Allocates once for each line that it reads. */
static void waiting(char **arguments)
{
    (void)arguments;
    heapwire_push_tag("early");
    for (char line[16]; puts("ready"), fflush(stdout), fgets(line, sizeof line, stdin);) {
        heapwire_push_tag("late");
        heapwire_alloc(7, NULL, 640, 0);
        heapwire_alloc_failed(7, 650);
        heapwire_pop_tag();
    }
}

PLAY_SCENES(SCENE(assets), SCENE(threads), SCENE(odd_names), SCENE(too_long), SCENE(too_deep), SCENE(extra_pop),
            SCENE(too_many), SCENE(racing), SCENE(alike), SCENE(interrupted), SCENE(forked), SCENE(waiting))
