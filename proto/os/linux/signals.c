#include "proto/os/signals.h"

#include <signal.h>

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP); /* nohup */
    return signals;
}

void signals_hold_stop(void)
{
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

void signals_await_stop(void)
{
    sigset_t signals = stop_signals();
    sigwait(&signals, &(int){0});
}

void signals_ignore_broken_pipe(void)
{
    signal(SIGPIPE, SIG_IGN);
}

void signals_ignore_size_limit(void)
{
    signal(SIGXFSZ, SIG_IGN);
}

int signals_create_deaf_thread(uv_thread_t *thread, uv_thread_cb run, void *argument, struct heapwire_error *err)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int rc = uv_thread_create(thread, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return rc < 0 ? error_set(err, HEAPWIRE_EFAILED, "%s", uv_strerror(rc)) : 0;
}
