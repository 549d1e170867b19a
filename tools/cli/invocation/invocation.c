#include "tools/cli/invocation/invocation.h"

#include <stdlib.h>

#include "tools/analysis/base/memory.h"
#include "tools/cli/invocation/connection.h"

void *invocation_keep(struct invocation *call, void *allocated)
{
    call->kept = memory_reserve(call->kept, &call->kept_capacity, call->kept_count + 1, sizeof(void *));
    call->kept[call->kept_count++] = memory_check(allocated);
    return allocated;
}

char *invocation_session_word(const struct invocation *call)
{
    return call->words.count == call->command->max_words ? call->words.items[0] : NULL;
}

void invocation_release(struct invocation *call)
{
    connection_close(call);
    for (size_t i = 0; i < call->kept_count; i++) free(call->kept[i]);
    free(call->kept);
    free(call->place_options);
    free(call->selection_options);
}
