/* A process whose main thread leaves by pthread_exit() ends with its last thread, and the sender must not count as
 * one. The sender cannot call exit() in their place, as the title's descriptors would be gone by then. So a further
 * thread, made only in that case, keeps them open and waits to be the last. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/linux/linux.h"

enum { POLL_US = 10000 };

static pthread_key_t main_thread_key;
static atomic_bool has_key, main_thread_left, has_keeper;

static bool only_the_agent_remains(void)
{
    /* The folder has a link for each thread and two of its own. An ended main thread stays, without its executable. */
    enum { LINKS = 2 + 3 };
    struct stat tasks;
    char byte;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink <= LINKS && readlink("/proc/self/exe", &byte, 1) < 0;
}

static void *keep(void *unused)
{
    (void)unused;
    while (!only_the_agent_remains()) usleep(POLL_US);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    exit(0);
}

void linux_keep_process_mortal(void)
{
    if (!main_thread_left || !linux_is_recording() || atomic_exchange(&has_keeper, true)) return;
    struct linux_errand errand;
    pthread_t thread;
    linux_errand_begin(&errand);
    pthread_create(&thread, NULL, keep, NULL);
    linux_errand_end(&errand);
}

static void when_main_thread_leaves(void *unused)
{
    (void)unused;
    main_thread_left = true;
    linux_keep_process_mortal();
}

void linux_watch_main_thread(void)
{
    struct linux_errand errand;
    linux_errand_begin(&errand);
    main_thread_left = has_keeper = false;
    if (!has_key) has_key = pthread_key_create(&main_thread_key, when_main_thread_leaves) == 0;
    if (has_key) pthread_setspecific(main_thread_key, &main_thread_key);
    linux_errand_end(&errand);
}
