#include "tools/cli/invocation/invocation.h"

#include <stdlib.h>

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
