/* Obeys an order on each line of its input, and prints "done" after it. An order is a word and a number. */
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/wait.h>

#include "heapwire.h"
#include "tests/agent/titles/title.h"

static char *self;
static long count;

#define ORDER(name) static void name(__attribute__((unused)) char **unused)

ORDER(blocks)
{
    churn(7901, count);
}

/* Its events cannot be packed into less than 8 bytes each. */
ORDER(noise)
{
    static uint64_t state = 1;
    for (long i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        heapwire_alloc(7, (void *)(uintptr_t)(state >> 24), 1 + (state >> 8 & 0xffffff), 0);
    }
}

ORDER(moments)
{
    heapwire_frame();
    heapwire_mark("level");
    heapwire_push_tag("starved");
    heapwire_alloc_failed(7, (size_t)count);
    heapwire_pop_tag();
}

ORDER(snapshot)
{
    heapwire_snapshot();
    if (count) raise((int)count);
}

ORDER(die)
{
    raise((int)count);
}

ORDER(replace)
{
    REQUIRE(execl(count ? self : "/nonexistent", self, NULL) < 0 && errno == ENOENT);
}

ORDER(child)
{
    pid_t id = fork();
    if (id == 0) {
        churn(7902, count);
        _exit(0);
    }
    REQUIRE(waitpid(id, NULL, 0) == id);
}

ORDER(load)
{
    static void (*work)(char **);
    if (!work) *(void **)&work = dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "work");
    work(NULL);
}

ORDER(leave_network)
{
    REQUIRE(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0);
}

int main(int argc, char **argv)
{
    static const struct scene orders[] = {SCENE(blocks),  SCENE(noise), SCENE(moments), SCENE(snapshot),     SCENE(die),
                                          SCENE(replace), SCENE(child), SCENE(load),    SCENE(leave_network)};
    REQUIRE(argc == 1);
    self = argv[0];
    for (char word[16]; scanf("%15s %ld", word, &count) == 2;) {
        for (size_t i = 0; i < COUNT_OF(orders); i++)
            if (strcmp(word, orders[i].name) == 0) orders[i].play(NULL);
        printf("done\n");
        fflush(stdout);
    }
    return 0;
}
