#include "tools/cli/invocation/invocation.h"

#include <stdlib.h>

#include "proto/os/signals.h"

void *invocation_keep(struct invocation *call, void *allocated)
{
    return memory_keep(&call->owner, allocated);
}

void invocation_release(struct invocation *call)
{
    memory_release(&call->owner);
    free(call->place_options);
    free(call->selection_options);
}

int invocation_await_stop(struct invocation *call)
{
    if (terminal_check_stdout(call->err) == HEAPWIRE_EFAILED) return HEAPWIRE_EFAILED;
    signals_await_stop();
    return 0;
}
