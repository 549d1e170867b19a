#include "tools/cli/gate/fitness.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/output/format.h"
#include "tools/cli/output/session.h"

/* A Windows exit code has 32 bits, whichever sign it came with. */
static uint64_t status_of(const Heapwire__ExitStatus *status)
{
    if (!status) return 0;
    if (status->how_case == HEAPWIRE__EXIT_STATUS__HOW_SIGNAL) return 128 + (uint64_t)status->signal;
    return status->how_case == HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE ? (uint32_t)status->exit_code : 0;
}

static char *flaw_of_ending(const Heapwire__Session *s, const char *ending, struct allowances allowed)
{
    if (!s->complete && s->lost_event_count)
        return memory_format("is incomplete: it lost %s", format_counted(s->lost_event_count, "event").text);
    if (!s->complete) return memory_format("is incomplete, so events may be missing (%s)", ending);
    if (strcmp(s->end_cause, "exec") == 0)
        return memory_copy("ends where its program became another by exec: check the last session of that run");
    uint64_t status = status_of(s->exit_status);
    for (size_t i = 0; i < allowed.status_count; i++)
        if (status && allowed.statuses[i] == status) return NULL;
    bool crashed = strcmp(s->end_cause, "signal") == 0;
    if (!status) return crashed ? memory_copy("is of a title that crashed") : NULL;
    return memory_format("is of a title that %s (%s); if that is how it should end, add --allow-exit-status %" PRIu64,
                         crashed ? "crashed or was ended" : "failed", ending, status);
}

char *fitness_flaw(const Heapwire__Session *s, struct allowances allowed)
{
    if (s->live) return memory_copy("is still live, and so incomplete: `heapwire wait` returns once it has ended");
    char *ending = session_ending(s), *flaw = flaw_of_ending(s, ending, allowed);
    free(ending);
    if (flaw) return flaw;
    if (s->previous_session_id)
        return memory_format("is incomplete: it only continues session %" PRIu64 " after a broken connection",
                             s->previous_session_id);
    return NULL;
}
