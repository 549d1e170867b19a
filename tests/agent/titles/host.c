/* A C program that loads plugins by name, through a RUNPATH of $ORIGIN. */
#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>

#include "tests/agent/titles/title.h"

static atomic_bool done;

static void *call(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_NOW);
    REQUIRE(handle);
    void (*function)(char **) = (void (*)(char **))dlsym(handle, name);
    function(NULL);
    dlclose(handle);
    return (void *)function;
}

/* Takes pairs of a library and a function. */
static void load(char **arguments)
{
    REQUIRE(!dlerror());
    for (; arguments[0]; arguments += 2) call(arguments[0], arguments[1]);
}

/* Prints how often the second plugin got the first one's address. */
static void swap(char **unused)
{
    (void)unused;
    int same_count = 0;
    for (int i = 0; i < 50; i++) {
        void *first = call("libagent_plugin_a.so", "work");
        same_count += call("libagent_plugin_b.so", "work") == first;
    }
    printf("%d\n", same_count);
}

static int allocate_per_module(struct dl_phdr_info *info, size_t size_bytes, void *unused)
{
    (void)info, (void)size_bytes, (void)unused;
    churn(7703, 1);
    return 0;
}

static void *list_modules(void *unused)
{
    while (!done) {
        dl_iterate_phdr(allocate_per_module, NULL);
        churn(7703, 5);
        usleep(10);
    }
    return unused;
}

static void race(char **arguments)
{
    pthread_t threads[] = {start_thread(list_modules, NULL), start_thread(list_modules, NULL)};
    swap(arguments);
    done = 1;
    for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
}

PLAY_SCENES(SCENE(load), SCENE(swap), SCENE(race))
