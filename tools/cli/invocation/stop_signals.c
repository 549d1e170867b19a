#include "tools/cli/invocation/stop_signals.h"

#include <signal.h>

#include "tools/cli/write/terminal.h"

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

void stop_signals_hold(void)
{
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

int stop_signals_await(struct heapwire_error *err)
{
    if (terminal_check_stdout(err) == HEAPWIRE_EFAILED) return HEAPWIRE_EFAILED;
    sigset_t signals = stop_signals();
    int received = 0;
    sigwait(&signals, &received);
    return 0;
}
